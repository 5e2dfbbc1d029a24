// Computes 3x3 and 3x3x3 convolutions at stride 1, and their gradients, with a quarter or an eighth of the
// multiplications. Each task transforms a few tiles, multiplies them and transforms them back, all within the cache.
#pragma once

#include "geometry.h"
#include "winograd_tiles.h"

namespace winograd {

// The tiles that cover the output of a convolution.
class Tiles {
 public:
  explicit Tiles(const Convolution& shape) : shape_(shape), is_deep_(shape.axes[0].taps == TAPS) {}

  long count() const { return shape_.examples * along(0) * along(1) * along(2); }
  int first_depth_point() const { return is_deep_ ? 0 : FLAT; }
  int depth_points() const { return is_deep_ ? SIDE : 1; }

  Window input(long tile, long channel) const { return window(tile, shape_.inputs, channel, true); }
  Window output(long tile, long channel) const { return window(tile, shape_.outputs, channel, false); }

  Window filter(long input, long output) const {
    long matrix = shape_.inputs * shape_.outputs;
    return {input * shape_.outputs + output, {TAPS * TAPS * matrix, TAPS * matrix, matrix}, {~0u, ~0u, ~0u}};
  }

 private:
  long side(int axis) const { return axis || is_deep_ ? TILE : 1; }
  long along(int axis) const { return axis || is_deep_ ? parts_of(shape_.axes[axis].output, TILE) : shape_.axes[0].output; }

  INLINE Window window(long tile, long channels, long channel, bool of_input) const {
    Window window = {channel};
    long stride = channels;
    UNROLL for (int axis = 2; axis >= 0; axis--) {
      const Axis& sizes = shape_.axes[axis];
      long size = of_input ? sizes.input : sizes.output;
      long corner = tile % along(axis) * side(axis) - (of_input ? sizes.padding : 0);
      auto below = [&](long limit) { return (1u << larger(0, smaller(SIDE, limit - corner))) - 1; };
      window.start += corner * stride, window.strides[axis] = stride, window.inside[axis] = below(size) & ~below(0);
      stride *= size, tile /= along(axis);
    }
    window.start += tile * stride;
    return window;
  }

  const Convolution& shape_;
  bool is_deep_;
};

// Returns whether the algorithm fits a convolution, and saves more than the filter's transform and overhanging tiles cost.
inline bool suits(const Convolution& shape) {
  long pixels = shape.examples;
  for (int axis = 0; axis < 3; axis++) {
    const Axis& sizes = shape.axes[axis];
    bool is_flat = axis == 0 && sizes.taps == 1 && sizes.input == sizes.output;
    if (sizes.stride != 1 || sizes.dilation != 1 || (sizes.taps != TAPS && !is_flat)) return false;
    pixels *= sizes.output;
  }
  if (shape.inputs % LANES || shape.outputs % LANES) return false;
  Tiles tiles(shape);
  return 3 * (tiles.count() + 12) * POINTS * tiles.depth_points() < 2 * pixels * shape.taps();
}

constexpr long BLOCK = 64;  // The most channels that a task multiplies at once.

// Memory for one matrix at each point of the transform.
struct Matrices {
  float* data;
  long row_stride, point_stride;

  static long size(long rows, long columns) { return POINTS * padded(rows * columns); }
  Matrices(float* data, long rows, long columns) : data(data), row_stride(columns), point_stride(padded(rows * columns)) {}
  float* at(int point, long row = 0) const { return data + point * point_stride + row * row_stride; }
  float* end() const { return at(POINTS); }
};

inline void transform_filter(const Tiles& tiles, const float* filter, int depth_point, Span inputs, Span outputs, Matrices to) {
  for (long row = 0; row < inputs.size; row++) {
    if (depth_point == FLAT) prefetch<TAPS>(filter, tiles.filter(inputs.first + row + 2, outputs.first), outputs.size);
    to_points<Filter>(filter, tiles.filter(inputs.first + row, outputs.first), depth_point, outputs.size, to.at(0, row), to.point_stride);
  }
}

inline void convolve(const Convolution& shape, const float* input, const float* filter, float* output, Settings settings) {
  Tiles tiles(shape);
  long width = even_part(shape.outputs, BLOCK, LANES), columns = parts_of(shape.outputs, width);
  auto outputs_of = [&](long column) { return Span{column * width, smaller(width, shape.outputs - column * width)}; };

  // With many tiles, the filter is transformed once for all tasks. With few, the transformed filter would be read only
  // once, so each task transforms the piece that it needs next, and no more than that leaves the cache.
  bool is_shared = tiles.count() > 64;
  long depth = is_shared ? shape.inputs : even_part(shape.inputs, 32), piece = Matrices::size(depth, width);
  long shared_size = is_shared ? tiles.depth_points() * columns * piece : 0;
  Buffer shared(shared_size);
  for_tasks(settings.threads, shared_size / piece, [&](long task) {
    transform_filter(tiles, filter, tiles.first_depth_point() + task / columns, {0, depth}, outputs_of(task % columns),
                     {shared.floats + task * piece, depth, width});
  });

  // A filter too large for the cache is fetched anew by each task, and so has to serve more tiles.
  long most = !is_shared ? 64 : shared_size > 2'500'000 ? 4 * ROW_GROUP : shared_size > 500'000 ? 2 * ROW_GROUP : ROW_GROUP;
  long height = even_part(tiles.count(), most, is_shared ? ROW_GROUP : 1), groups = parts_of(tiles.count(), height);
  long shares = smaller(columns, parts_of(2 * settings.threads, groups));
  for_tasks(settings.threads, groups * shares, [&](long task) {
    long first = task / shares * height, count = smaller(height, tiles.count() - first), share = task % shares;
    long room = Matrices::size(height, shape.inputs) + Matrices::size(height, width) + (is_shared ? 0 : piece);
    Matrices inputs(scratch(room), height, shape.inputs), products(inputs.end(), height, width);
    for (int step = 0; step < tiles.depth_points(); step++) {
      int depth_point = tiles.first_depth_point() + step;
      for (long tile = 0; tile < count; tile++) {
        to_points<Inputs>(input, tiles.input(first + tile, 0), depth_point, shape.inputs, inputs.at(0, tile), inputs.point_stride);
      }
      for (long column = columns * share / shares; column < columns * (share + 1) / shares; column++) {
        Span outputs = outputs_of(column);
        Matrices weights(is_shared ? shared.floats + (step * columns + column) * piece : products.end(), depth, width);
        for (long done = 0; done < shape.inputs; done += depth) {
          long terms = smaller(depth, shape.inputs - done);
          if (!is_shared) transform_filter(tiles, filter, depth_point, {done, terms}, outputs, weights);
          for (int point = 0; point < POINTS; point++) {
            multiply_blocks({inputs.at(point) + done, shape.inputs, 1}, {weights.at(point), width}, {products.at(point), width},
                            count, outputs.size, terms, done > 0);
          }
        }
        for (long tile = 0; tile < count; tile++) {
          from_points<Outputs>(output, tiles.output(first + tile, outputs.first), depth_point, outputs.size,
                               products.at(0, tile), products.point_stride);
        }
      }
    }
  });
}

// The input's gradient is a convolution of the output's gradient with the mirrored, transposed filter.
inline void input_gradient(const Convolution& shape, const float* gradient, const float* filter, float* result,
                           Settings settings) {
  Convolution reverse = {shape.examples, shape.outputs, shape.inputs};
  for (int axis = 0; axis < 3; axis++) {
    const Axis& sizes = shape.axes[axis];
    reverse.axes[axis] = {sizes.output, sizes.input, sizes.taps, 1, 1, sizes.taps - 1 - sizes.padding};
  }
  long matrix = shape.inputs * shape.outputs;
  Buffer mirrored(shape.taps() * matrix);
  for_ranges(settings.threads, parts_for(settings.threads, shape.taps(), matrix), shape.taps(), [&](long, long tap, long end) {
    for (; tap < end; tap++) {
      copy_transposed(mirrored.floats + (shape.taps() - 1 - tap) * matrix, shape.inputs, filter + tap * matrix, shape.outputs,
                      shape.inputs, shape.outputs);
    }
  });
  winograd::convolve(reverse, gradient, mirrored.floats, result, settings);
}

inline void filter_gradient(const Convolution& shape, const float* input, const float* gradient, float* result,
                            Settings settings) {
  Tiles tiles(shape);
  long height = even_part(shape.inputs, 48, LANES), width = even_part(shape.outputs, BLOCK, LANES);
  long columns = parts_of(shape.outputs, width), blocks = parts_of(shape.inputs, height) * columns;
  long splits = smaller(parts_of(TASKS_PER_THREAD * settings.threads, blocks), parts_of(tiles.count(), 64));
  Terms sums(result, shape.taps() * shape.inputs * shape.outputs, splits);
  for_tasks(settings.threads, splits * blocks, [&](long task) {
    long split = task / blocks, row = task % blocks / columns * height, column = task % columns * width;
    Span inputs = {row, smaller(height, shape.inputs - row)}, outputs = {column, smaller(width, shape.outputs - column)};
    long first = tiles.count() * split / splits, end = tiles.count() * (split + 1) / splits, depth = even_part(end - first, 32);
    long room = Matrices::size(depth, height) + Matrices::size(depth, width) + Matrices::size(height, width);
    Matrices left(scratch(room), depth, height), right(left.end(), depth, width), products(right.end(), height, width);
    for (int step = 0; step < tiles.depth_points(); step++) {
      int depth_point = tiles.first_depth_point() + step;
      for (long done = first; done < end; done += depth) {
        long count = smaller(depth, end - done);
        for (long tile = 0; tile < count; tile++) {
          to_points<Inputs>(input, tiles.input(done + tile, row), depth_point, inputs.size, left.at(0, tile), left.point_stride);
          to_points<OutputGradients>(gradient, tiles.output(done + tile, column), depth_point, outputs.size, right.at(0, tile),
                                     right.point_stride);
        }
        for (int point = 0; point < POINTS; point++) {
          multiply_blocks({left.at(point), 1, height}, {right.at(point), width}, {products.at(point), width}, inputs.size,
                          outputs.size, count, done > first);
        }
      }
      for (long channel = 0; channel < inputs.size; channel++) {
        from_points<FilterGradient>(sums[split], tiles.filter(row + channel, column), depth_point, outputs.size,
                                    products.at(0, channel), products.point_stride);
      }
    }
  });
  sums.add_up(settings.threads);
}

}  // namespace winograd
