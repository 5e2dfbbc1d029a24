// Describes which pixels a convolution reads. An image is a volume of depth one, and the channels are last.
#pragma once

#include "product.h"

// How the pixels of a target read those of a source, along one axis. Position p, for each of its taps t, reads the
// source at `p * step + start + t * spacing`, and multiplies that by the filter at `first_tap + t * tap_step`.
struct Walk {
  long source_size, positions, step, start, spacing;
  long taps, first_tap, tap_step, filter_size;
  long target_size, target_start, target_step;

  // Leaves out the taps at either end that only ever see padding.
  Walk trimmed() const {
    Walk walk = *this;
    auto is_idle = [&](long tap) {
      long first = walk.start + tap * spacing;
      return first >= source_size || first + (positions - 1) * step < 0;
    };
    while (walk.taps && is_idle(walk.taps - 1)) walk.taps--;
    while (walk.taps && is_idle(0)) walk.taps--, walk.start += spacing, walk.first_tap += tap_step;
    return walk;
  }
};

struct Axis {
  long input, output, taps, stride, dilation, padding;

  Walk forward() const { return {input, output, stride, -padding, dilation, taps, 0, 1, taps, output, 0, 1}; }

  // The input's gradient at every `stride`-th pixel from `phase` on. All of those pixels meet the same taps.
  Walk backward(long phase) const {
    long first = 0, tap_step = 1;
    while (first < taps && (phase + padding - first * dilation) % stride) first++;
    while (tap_step * dilation % stride) tap_step++;
    return {output,
            parts_of(larger(0, input - phase), stride),
            1,
            (phase + padding - first * dilation) / stride,
            -tap_step * dilation / stride,
            parts_of(taps - first, tap_step),
            first,
            tap_step,
            taps,
            input,
            phase,
            stride};
  }
};

// A position of a sweep.
struct Pixel {
  long example, at[3];
};

// One tap of a filter, as its distance from the first along each axis of the source, and in the source's pixels.
struct Tap {
  long along[3], distance, in_filter;
};

// The walks along depth, height and width, over all examples.
class Sweep final : public RowPlaces {
 public:
  Sweep(long examples, Walk depth, Walk height, Walk width) : examples_(examples), walks_{depth, height, width} {}

  long pixels() const { return examples_ * walks_[0].positions * walks_[1].positions * walks_[2].positions; }
  long taps() const { return walks_[0].taps * walks_[1].taps * walks_[2].taps; }
  bool fills_the_target() const { return walks_[0].target_step * walks_[1].target_step * walks_[2].target_step == 1; }

  // Returns whether each pixel reads just the pixel at the same place.
  bool is_pointwise() const {
    for (const Walk& walk : walks_) {
      if (walk.taps != 1 || walk.step != 1 || walk.start || walk.positions != walk.source_size) return false;
    }
    return true;
  }

  Pixel pixel(long number) const {
    Pixel pixel;
    for (int axis = 2; axis >= 0; number /= walks_[axis--].positions) pixel.at[axis] = number % walks_[axis].positions;
    pixel.example = number;
    return pixel;
  }

  INLINE void advance(Pixel& pixel) const {
    UNROLL for (int axis = 2; axis >= 0; axis--) {
      if (++pixel.at[axis] < walks_[axis].positions) return;
      pixel.at[axis] = 0;
    }
    pixel.example++;
  }

  Tap tap(long number) const {
    Tap tap = {};
    for (long axis = 2, pixels = 1, weights = 1; axis >= 0; axis--) {
      const Walk& walk = walks_[axis];
      tap.along[axis] = number % walk.taps * walk.spacing;
      tap.distance += tap.along[axis] * pixels;
      tap.in_filter += (walk.first_tap + number % walk.taps * walk.tap_step) * weights;
      number /= walk.taps, pixels *= walk.source_size, weights *= walk.filter_size;
    }
    return tap;
  }

  // Returns the number of the source's pixel under the first tap, which may lie in the padding.
  INLINE long source_of(const Pixel& pixel) const {
    long number = pixel.example;
    UNROLL for (int axis = 0; axis < 3; axis++) number = number * walks_[axis].source_size + corner(pixel, axis);
    return number;
  }

  INLINE long target_of(const Pixel& pixel) const {
    long number = pixel.example;
    UNROLL for (int axis = 0; axis < 3; axis++) {
      const Walk& walk = walks_[axis];
      number = number * walk.target_size + walk.target_start + pixel.at[axis] * walk.target_step;
    }
    return number;
  }

  long place_of(long row) const override { return target_of(pixel(row)); }

  INLINE bool is_inside(const Pixel& pixel, const Tap& tap) const {
    bool is_inside = true;
    UNROLL for (int axis = 0; axis < 3; axis++) {
      is_inside &= (unsigned long)(corner(pixel, axis) + tap.along[axis]) < (unsigned long)walks_[axis].source_size;
    }
    return is_inside;
  }

 private:
  INLINE long corner(const Pixel& pixel, int axis) const {
    return pixel.at[axis] * walks_[axis].step + walks_[axis].start;
  }

  long examples_;
  Walk walks_[3];
};

struct Convolution {
  long examples, inputs, outputs;  // The last two count channels.
  Axis axes[3];

  long taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }

  Sweep with_all_taps() const { return {examples, axes[0].forward(), axes[1].forward(), axes[2].forward()}; }

  Sweep forward() const {
    return {examples, axes[0].forward().trimmed(), axes[1].forward().trimmed(), axes[2].forward().trimmed()};
  }

  // Calls `work` with sweeps that together cover the gradient of the input.
  template <class Work>
  void for_backward_sweeps(const Work& work) const {
    for (long z = 0; z < axes[0].stride; z++) {
      for (long y = 0; y < axes[1].stride; y++) {
        for (long x = 0; x < axes[2].stride; x++) {
          work(Sweep{examples, axes[0].backward(z).trimmed(), axes[1].backward(y).trimmed(),
                     axes[2].backward(x).trimmed()});
        }
      }
    }
  }
};
