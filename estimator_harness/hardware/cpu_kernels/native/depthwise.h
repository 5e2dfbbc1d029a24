// Computes convolutions in which each channel has a filter of its own, and their gradients.
#pragma once

#include "geometry.h"

namespace depthwise {

// Where one tap of a pixel lies in the source and in the filter, in floats.
struct Pair {
  long source, weight;
};

// Calls `work(target, pairs, count)` for a range of pixels, with the taps of each that lie inside the source.
template <class Work>
INLINE void for_pixels(const Sweep& sweep, long channels, long first, long end, const Work& work) {
  if (first == end) return;
  long tap_count = sweep.taps();
  Tap* taps = (Tap*)scratch(tap_count * (sizeof(Tap) + sizeof(Pair)) / sizeof(float));
  Pair* pairs = (Pair*)(taps + tap_count);
  for (long tap = 0; tap < tap_count; tap++) taps[tap] = sweep.tap(tap);
  for (Pixel pixel = sweep.pixel(first); first < end; first++, sweep.advance(pixel)) {
    long count = 0, source = sweep.source_of(pixel);
    for (const Tap* tap = taps; tap < taps + tap_count; tap++) {
      pairs[count] = {(source + tap->distance) * channels, tap->in_filter * channels};
      count += sweep.is_inside(pixel, *tap);
    }
    work(sweep.target_of(pixel) * channels, pairs, count);
  }
}

inline void weigh(const Sweep& sweep, long channels, const float* source, const float* filter, float* target,
                  long threads) {
  long parts = parts_for(threads, sweep.pixels(), channels * larger(1, sweep.taps()));
  for_ranges(threads, parts, sweep.pixels(), [&](long, long first, long end) {
    for_pixels(sweep, channels, first, end, [&](long place, const Pair* pairs, long pair_count) {
      constexpr int AT_ONCE = 4;  // Independent sums hide the time that each addition takes.
      long done = 0;
      for (; done + AT_ONCE * LANES <= channels; done += AT_ONCE * LANES) {
        Vector sums[AT_ONCE] = {};
        for (const Pair* pair = pairs; pair < pairs + pair_count; pair++) {
          const float *values = source + pair->source + done, *weights = filter + pair->weight + done;
          UNROLL for (int i = 0; i < AT_ONCE; i++) sums[i] += load(values + i * LANES) * load(weights + i * LANES);
        }
        UNROLL for (int i = 0; i < AT_ONCE; i++) store(target + place + done + i * LANES, sums[i]);
      }
      for_vectors(channels - done, [&](long at, long count) {
        Vector sum{};
        for (const Pair* pair = pairs; pair < pairs + pair_count; pair++) {
          sum += load(source + pair->source + done + at, count) * load(filter + pair->weight + done + at, count);
        }
        store(target + place + done + at, sum, count);
      });
    });
  });
}

inline void convolve(const Convolution& shape, const float* input, const float* filter, float* output,
                     Settings settings) {
  weigh(shape.forward(), shape.inputs, input, filter, output, settings.threads);
}

inline void input_gradient(const Convolution& shape, const float* gradient, const float* filter, float* result,
                           Settings settings) {
  shape.for_backward_sweeps(
      [&](const Sweep& sweep) { weigh(sweep, shape.inputs, gradient, filter, result, settings.threads); });
}

inline void filter_gradient(const Convolution& shape, const float* input, const float* gradient, float* result,
                            Settings settings) {
  Sweep sweep = shape.forward();
  long channels = shape.inputs, parts = parts_for(settings.threads, sweep.pixels(), channels);
  Terms sums(result, shape.taps() * channels, parts);
  for_ranges(settings.threads, parts, sweep.pixels(), [&](long part, long first, long end) {
    float* sum = sums[part];
    fill_floats(sum, 0, shape.taps() * channels);
    for_pixels(sweep, channels, first, end, [&](long place, const Pair* pairs, long pair_count) {
      for (const Pair* pair = pairs; pair < pairs + pair_count; pair++) {
        for_vectors(channels,
                    [to = sum + pair->weight, x = input + pair->source, y = gradient + place](long at, long count) {
                      store(to + at, load(to + at, count) + load(x + at, count) * load(y + at, count), count);
                    });
      }
    });
  });
  sums.add_up(settings.threads);
}

}  // namespace depthwise
