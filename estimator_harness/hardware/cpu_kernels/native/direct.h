// Computes any convolution and its gradients as matrix products, of which one factor has a row for each pixel.
#pragma once

#include "geometry.h"

namespace direct {

// The matrix whose rows hold all that one pixel reads: the channels under its first tap, then the second, and so on.
class Patches final : public Factor {
 public:
  Patches(const Sweep& sweep, const float* source, long channels)
      : sweep_(sweep), source_(source), channels_(channels) {}

  Rows<const float> block(Span rows, Span columns, Rows<float> room) const override {
    if (sweep_.is_pointwise()) return Matrix(source_, channels_).block(rows, columns, room);
    if (!rows.size || !columns.size) return {room.data, room.stride};
    // A piece is what one tap gives a row. Away from the padding, neighbouring pieces are copied as one run.
    Piece pieces[MOST_PIECES], runs[MOST_PIECES];
    long piece_count = 0, run_count = 0;
    for (long done = 0; done < columns.size; done += pieces[piece_count++].size) {
      long channel = (columns.first + done) % channels_, size = smaller(channels_ - channel, columns.size - done);
      Tap tap = sweep_.tap((columns.first + done) / channels_);
      Piece piece = pieces[piece_count] = {tap, tap.distance * channels_ + channel, done, size};
      if (run_count && runs[run_count - 1].from + runs[run_count - 1].size == piece.from)
        runs[run_count - 1].size += size;
      else
        runs[run_count++] = piece;
    }
    Tap first_tap = sweep_.tap(0), last_tap = sweep_.tap(sweep_.taps() - 1);
    Pixel pixel = sweep_.pixel(rows.first);
    for (long row = 0; row < rows.size; row++, sweep_.advance(pixel)) {
      const float* from = source_ + sweep_.source_of(pixel) * channels_;
      float* to = room.data + row * room.stride;
      bool is_inner = sweep_.is_inside(pixel, first_tap) && sweep_.is_inside(pixel, last_tap);
      const Piece* piece = is_inner ? runs : pieces;
      for (const Piece* end = piece + (is_inner ? run_count : piece_count); piece < end; piece++) {
        bool is_inside = is_inner || sweep_.is_inside(pixel, piece->tap);
        // Whole vectors are stored. What one writes too much, the next piece overwrites, or the row has room for.
        for_vectors(piece->size, [&, target = to + piece->to, source = from + piece->from](long at, long count) {
          store(target + at, is_inside ? load(source + at, count) : Vector{});
        });
      }
    }
    return {room.data, room.stride};
  }

 private:
  static constexpr long MOST_PIECES = Product::MOST_ROWS + Product::MOST_TERMS;

  struct Piece {
    Tap tap;
    long from, to, size;
  };

  const Sweep& sweep_;
  const float* source_;
  long channels_;
};

// The filter's matrices of the sweep's taps, one below the other. For the input's gradient, each is transposed.
class Weights final : public Factor {
 public:
  Weights(const Sweep& sweep, const Convolution& shape, const float* filter, bool is_transposed)
      : sweep_(sweep), shape_(shape), filter_(filter), is_transposed_(is_transposed) {}

  Rows<const float> block(Span rows, Span columns, Rows<float> room) const override {
    if (!is_transposed_ && sweep_.taps() == shape_.taps())
      return Matrix(filter_, shape_.outputs).block(rows, columns, room);
    long height = is_transposed_ ? shape_.outputs : shape_.inputs;
    for (long done = 0; done < rows.size;) {
      Span part = {(rows.first + done) % height, 0};
      part.size = smaller(height - part.first, rows.size - done);
      const float* matrix =
          filter_ + sweep_.tap((rows.first + done) / height).in_filter * shape_.inputs * shape_.outputs;
      float* to = room.data + done * room.stride;
      auto found = Matrix(matrix, shape_.outputs, is_transposed_).block(part, columns, {to, room.stride});
      for (long row = 0; row < part.size && !is_transposed_; row++) {
        copy_floats(to + row * room.stride, found.data + row * found.stride, columns.size);
      }
      done += part.size;
    }
    return {room.data, room.stride};
  }

 private:
  const Sweep& sweep_;
  const Convolution& shape_;
  const float* filter_;
  bool is_transposed_;
};

inline void convolve(const Convolution& shape, const float* input, const float* filter, float* output,
                     Settings settings) {
  Sweep sweep = shape.forward();
  Patches patches(sweep, input, shape.inputs);
  Weights weights(sweep, shape, filter, false);
  Product{patches, false, weights, sweep.pixels(), shape.outputs, sweep.taps() * shape.inputs}.compute(output,
                                                                                                       settings);
}

inline void input_gradient(const Convolution& shape, const float* gradient, const float* filter, float* result,
                           Settings settings) {
  shape.for_backward_sweeps([&](const Sweep& sweep) {
    Patches patches(sweep, gradient, shape.outputs);
    Weights weights(sweep, shape, filter, true);
    const RowPlaces* places = sweep.fills_the_target() ? nullptr : &sweep;
    Product{patches, false, weights, sweep.pixels(), shape.inputs, sweep.taps() * shape.outputs, places}.compute(
        result, settings);
  });
}

inline void filter_gradient(const Convolution& shape, const float* input, const float* gradient, float* result,
                            Settings settings) {
  Sweep sweep = shape.with_all_taps();
  Patches patches(sweep, input, shape.inputs);
  Matrix gradients(gradient, shape.outputs);
  Product{patches, true, gradients, sweep.taps() * shape.inputs, shape.outputs, sweep.pixels()}.compute(result,
                                                                                                        settings);
}

}  // namespace direct
