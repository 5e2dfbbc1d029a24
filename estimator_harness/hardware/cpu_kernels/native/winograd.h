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

  // Writes the windows of a range of tiles.
  void find(Span range, Window* inputs, Window* outputs) const {
    long at[4] = {range.first};
    for (int axis = 2; axis >= 0; at[0] /= along(axis--)) at[axis + 1] = at[0] % along(axis);
    for (long tile = 0; tile < range.size; tile++) {
      inputs[tile] = window(at, shape_.inputs, true), outputs[tile] = window(at, shape_.outputs, false);
      for (int axis = 3; ++at[axis], axis && at[axis] == along(axis - 1);) at[axis--] = 0;
    }
  }

  Window filter(long input, long output) const {
    long matrix = shape_.inputs * shape_.outputs;
    return {input * shape_.outputs + output, {TAPS * TAPS * matrix, TAPS * matrix, matrix}, {~0u, ~0u, ~0u}};
  }

 private:
  long side(int axis) const { return axis || is_deep_ ? TILE : 1; }
  long along(int axis) const {
    return axis || is_deep_ ? parts_of(shape_.axes[axis].output, TILE) : shape_.axes[0].output;
  }

  // `at` holds the tile's example, and its place along each axis.
  INLINE Window window(const long* at, long channels, bool of_input) const {
    Window window = {};
    long stride = channels;
    UNROLL for (int axis = 2; axis >= 0; axis--) {
      const Axis& sizes = shape_.axes[axis];
      long size = of_input ? sizes.input : sizes.output;
      long corner = at[axis + 1] * side(axis) - (of_input ? sizes.padding : 0);
      auto below = [&](long limit) { return (1u << larger(0, smaller(SIDE, limit - corner))) - 1; };
      window.start += corner * stride, window.strides[axis] = stride, window.inside[axis] = below(size) & ~below(0);
      stride *= size;
    }
    window.start += at[0] * stride;
    return window;
  }

  const Convolution& shape_;
  bool is_deep_;
};

// Returns whether the algorithm fits a convolution, and saves more than the filter's transform and overhanging tiles
// cost.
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
constexpr long MOST_TILES = 96;

// The tiles that are multiplied together.
struct Group {
  long count;
  Window inputs[MOST_TILES], outputs[MOST_TILES];

  void move_to(const Tiles& tiles, long first, long end) {
    tiles.find({first, count = larger(0, end - first)}, inputs, outputs);
  }

  // These ask for a 36th of the tiles, so that all of them arrive while the 36 products are computed.
  void prefetch_inputs(int point, const float* tensor, Span channels) const {
    for (long tile = count * point / POINTS; tile < count * (point + 1) / POINTS; tile++) {
      prefetch<SIDE>(tensor + channels.first, inputs[tile], channels.size);
    }
  }

  void prefetch_outputs(int point, const float* tensor, Span channels) const {
    for (long tile = count * point / POINTS; tile < count * (point + 1) / POINTS; tile++) {
      prefetch<TILE>(tensor + channels.first, outputs[tile], channels.size);
    }
  }
};

// Memory for one matrix at each point of the transform.
struct Matrices {
  float* data;
  long row_stride, point_stride;

  static long size(long rows, long columns) { return POINTS * padded(rows * columns); }
  Matrices(float* data, long rows, long columns)
      : data(data), row_stride(columns), point_stride(padded(rows * columns)) {}
  float* at(int point, long row = 0) const { return data + point * point_stride + row * row_stride; }
  float* end() const { return at(POINTS); }
};

inline void transform_filter(const Tiles& tiles, const float* filter, int depth_point, Span inputs, Span outputs,
                             Matrices to) {
  for (long row = 0; row < inputs.size; row++) {
    if (depth_point == FLAT) prefetch<TAPS>(filter, tiles.filter(inputs.first + row + 4, outputs.first), outputs.size);
    to_points<Filter>(filter, tiles.filter(inputs.first + row, outputs.first), depth_point, outputs.size, to.at(0, row),
                      to.point_stride);
  }
}

// The forward pass. The channels are cut into blocks: the inputs' into slices, and the outputs' into columns.
//
// With many tiles, the filter is transformed once for all tasks. With few, the transformed filter would be read only
// once, so each task transforms the block that it needs next, and that never leaves the cache.
class Forward {
 public:
  Forward(const Convolution& shape, const float* input, const float* filter, float* output)
      : shape_(shape), input_(input), filter_(filter), output_(output) {}

  void compute(long threads) const {
    for_tasks(threads, shared_size_ / block_size_, [&](long task) {
      Matrices block(shared_.floats + task * block_size_, depth_, width_);
      transform_filter(tiles_, filter_, tiles_.first_depth_point() + task / columns_, slice(0), column(task % columns_),
                       block);
    });
    long groups = parts_of(tiles_.count(), height_), parts = smaller(groups, 2 * TASKS_PER_THREAD * threads);
    long shares = smaller(columns_, parts_of(2 * threads, groups));
    for_tasks(threads, parts * shares, [&](long task) {
      long part = task / shares, share = task % shares, first = groups * part / parts * height_;
      long end = smaller(tiles_.count(), groups * (part + 1) / parts * height_);
      Span columns = {columns_ * share / shares, columns_ * (share + 1) / shares - columns_ * share / shares};
      Group both[2];
      both[0].move_to(tiles_, first, smaller(end, first + height_));
      for (int turn = 0; both[turn].count; turn ^= 1) {
        first += height_, both[turn ^ 1].move_to(tiles_, first, smaller(end, first + height_));
        for (int step = 0; step < tiles_.depth_points(); step++)
          compute_group(both[turn], both[turn ^ 1], step, columns);
      }
    });
  }

 private:
  Span slice(long number) const { return {number * depth_, smaller(depth_, shape_.inputs - number * depth_)}; }
  Span column(long number) const { return {number * width_, smaller(width_, shape_.outputs - number * width_)}; }

  void compute_group(const Group& group, const Group& next, int step, Span columns) const {
    int depth_point = tiles_.first_depth_point() + step;
    long slices = parts_of(shape_.inputs, depth_), slice_size = Matrices::size(height_, depth_);
    float* room = scratch(slices * slice_size + Matrices::size(height_, width_) + (is_shared_ ? 0 : block_size_));
    auto inputs = [&](long number) { return Matrices(room + number * slice_size, height_, depth_); };
    Matrices products(room + slices * slice_size, height_, width_);
    for (long number = 0; number < slices; number++) {
      for (long tile = 0; tile < group.count; tile++) {
        to_points<Inputs>(input_ + slice(number).first, group.inputs[tile], depth_point, slice(number).size,
                          inputs(number).at(0, tile), inputs(number).point_stride);
      }
    }
    for (long place = columns.first; place < columns.first + columns.size; place++) {
      Span outputs = column(place);
      Matrices weights(is_shared_ ? shared_.floats + (step * columns_ + place) * block_size_ : products.end(), depth_,
                       width_);
      for (long number = 0; number < slices; number++) {
        if (!is_shared_) transform_filter(tiles_, filter_, depth_point, slice(number), outputs, weights);
        for (int point = 0; point < POINTS; point++) {
          if (depth_point == FLAT && place == columns.first) next.prefetch_inputs(point, input_, slice(number));
          if (depth_point == FLAT && number == slices - 1) group.prefetch_outputs(point, output_, outputs);
          multiply_blocks({inputs(number).at(point), depth_, 1}, {weights.at(point), width_},
                          {products.at(point), width_}, group.count, outputs.size, slice(number).size, number > 0);
        }
      }
      for (long tile = 0; tile < group.count; tile++) {
        from_points<Outputs>(output_ + outputs.first, group.outputs[tile], depth_point, outputs.size,
                             products.at(0, tile), products.point_stride);
      }
    }
  }

  // A transformed filter that is too large for the cache is fetched anew for each group, which must then be larger.
  long tiles_of_a_group() const {
    if (!is_shared_) return tiles_.count();
    return even_part(tiles_.count(), shared_size_ > 2'500'000 ? MOST_TILES : shared_size_ > 1'000'000 ? 48 : 24, 8);
  }

  const Convolution& shape_;
  const float *input_, *filter_;
  float* output_;
  Tiles tiles_{shape_};
  bool is_shared_ = tiles_.count() > 32;
  long depth_ = is_shared_ ? shape_.inputs : even_part(shape_.inputs, 32, LANES);
  long width_ = even_part(shape_.outputs, BLOCK, LANES), columns_ = parts_of(shape_.outputs, width_);
  long block_size_ = Matrices::size(depth_, width_);
  long shared_size_ = is_shared_ ? tiles_.depth_points() * columns_ * block_size_ : 0;
  long height_ = tiles_of_a_group();
  Buffer shared_{shared_size_};
};

inline void convolve(const Convolution& shape, const float* input, const float* filter, float* output,
                     Settings settings) {
  Forward(shape, input, filter, output).compute(settings.threads);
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
  for_ranges(settings.threads, parts_for(settings.threads, shape.taps(), matrix), shape.taps(),
             [&](long, long tap, long end) {
               for (; tap < end; tap++) {
                 copy_transposed(mirrored.floats + (shape.taps() - 1 - tap) * matrix, shape.inputs,
                                 filter + tap * matrix, shape.outputs, shape.inputs, shape.outputs);
               }
             });
  winograd::convolve(reverse, gradient, mirrored.floats, result, settings);
}

inline void filter_gradient(const Convolution& shape, const float* input, const float* gradient, float* result,
                            Settings settings) {
  Tiles tiles(shape);
  long height = even_part(shape.inputs, BLOCK, LANES), width = even_part(shape.outputs, BLOCK, LANES);
  long columns = parts_of(shape.outputs, width), blocks = parts_of(shape.inputs, height) * columns;
  long splits = smaller(parts_of(TASKS_PER_THREAD * settings.threads, blocks), parts_of(tiles.count(), 64));
  Terms sums(result, shape.taps() * shape.inputs * shape.outputs, splits);
  for_tasks(settings.threads, splits * blocks, [&](long task) {
    long split = task / blocks, row = task % blocks / columns * height, column = task % columns * width;
    Span inputs = {row, smaller(height, shape.inputs - row)},
         outputs = {column, smaller(width, shape.outputs - column)};
    long first = tiles.count() * split / splits, end = tiles.count() * (split + 1) / splits,
         depth = even_part(end - first, 32);
    // With one group of tiles, the sums of a point along the depth are complete before the next point starts.
    long sum_size = Matrices::size(height, width), kept = end - first > depth ? tiles.depth_points() : 1;
    float* room = scratch(Matrices::size(depth, height) + Matrices::size(depth, width) + kept * sum_size);
    Matrices left(room, depth, height), right(left.end(), depth, width);
    Group both[2];
    both[0].move_to(tiles, first, first + depth);
    for (long done = first, turn = 0; done < end; done += depth, turn ^= 1) {
      Group &group = both[turn], &next = both[turn ^ 1];
      next.move_to(tiles, done + depth, smaller(end, done + 2 * depth));
      for (int step = 0; step < tiles.depth_points(); step++) {
        int depth_point = tiles.first_depth_point() + step;
        Matrices products(right.end() + step % kept * sum_size, height, width);
        for (long tile = 0; tile < group.count; tile++) {
          to_points<Inputs>(input + row, group.inputs[tile], depth_point, inputs.size, left.at(0, tile),
                            left.point_stride);
          to_points<OutputGradients>(gradient + column, group.outputs[tile], depth_point, outputs.size,
                                     right.at(0, tile), right.point_stride);
        }
        for (int point = 0; point < POINTS; point++) {
          if (depth_point == FLAT)
            next.prefetch_inputs(point, input, inputs), next.prefetch_outputs(point, gradient, outputs);
          multiply_blocks({left.at(point), 1, height}, {right.at(point), width}, {products.at(point), width},
                          inputs.size, outputs.size, group.count, done > first);
        }
        for (long channel = 0; channel < inputs.size && !next.count; channel++) {
          from_points<FilterGradient>(sums[split], tiles.filter(row + channel, column), depth_point, outputs.size,
                                      products.at(0, channel), products.point_stride);
        }
      }
    }
  });
  sums.add_up(settings.threads);
}

}  // namespace winograd
