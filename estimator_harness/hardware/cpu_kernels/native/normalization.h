// Computes the statistics and the gradients of batch normalization, over a matrix with a column for each channel.
#pragma once

#include "threads.h"

namespace normalization {

// Calls `work(first, rows)` for blocks of rows that are small enough to be walked by columns within the cache.
template <class Work>
INLINE void for_blocks(long first, long end, long channels, const Work& work) {
  long most = larger(8, smaller(64, 4096 / channels));
  for (; first < end; first += most) work(first, smaller(most, end - first));
}

// Joins the mean and the sum of squared deviations of `added` rows to those of `known` rows. Unlike a sum of squares,
// this loses no precision when the mean is far from zero.
INLINE void join(float* mean, float* squares, long count, long known, Vector its_mean, Vector its_squares, long added) {
  float share = (float)added / (known + added);
  Vector shift = its_mean - load(mean, count);
  store(mean, load(mean, count) + shift * share, count);
  store(squares, load(squares, count) + its_squares + shift * (shift * (known * share)), count);
}

// Writes each channel's mean and biased variance.
inline void moments(const float* x, long rows, long channels, float* mean, float* variance, long threads) {
  long parts = parts_for(threads, rows, channels), stride = padded(channels);
  Buffer found(2 * parts * stride);
  for_ranges(threads, parts, rows, [&](long part, long first, long end) {
    float* own = found.floats + 2 * part * stride;
    fill_floats(own, 0, 2 * stride);
    for_blocks(first, end, channels, [&](long row, long height) {
      for_vectors(channels, [&](long at, long count) {
        const float* column = x + row * channels + at;
        Vector sum{}, squares{};
        for (long i = 0; i < height; i++) {
          __builtin_prefetch(column + (height + i) * channels);
          sum += load(column + i * channels, count);
        }
        Vector centre = sum / (float)height;
        for (long i = 0; i < height; i++) {
          Vector deviation = load(column + i * channels, count) - centre;
          squares += deviation * deviation;
        }
        join(own + at, own + stride + at, LANES, row - first, centre, squares, height);
      });
    });
  });
  fill_floats(mean, 0, channels), fill_floats(variance, 0, channels);
  for_vectors(channels, [&](long at, long count) {
    for (long part = 0; part < parts; part++) {
      const float* own = found.floats + 2 * part * stride + at;
      long known = rows * part / parts;
      join(mean + at, variance + at, count, known, load(own), load(own + stride), rows * (part + 1) / parts - known);
    }
    store(variance + at, load(variance + at, count) / (float)rows, count);
  });
}

struct Gradients {
  float *input, *scale, *offset;
};

// `result.input` may be the memory of `gradient` or of `x`.
inline void gradients(const float* gradient, const float* x, long rows, long channels, const float* scale,
                      const float* mean, const float* variance, float epsilon, Gradients result, long threads) {
  long parts = parts_for(threads, rows, channels), stride = padded(channels);
  Buffer totals(3 * stride);
  Terms sums(totals.floats, 2 * stride, parts);
  for_ranges(threads, parts, rows, [&](long part, long first, long end) {
    float* own = sums[part];
    fill_floats(own, 0, 2 * stride);
    for_blocks(first, end, channels, [&](long row, long height) {
      for_vectors(channels, [&](long at, long count) {
        Vector centre = load(mean + at, count), plain{}, weighted{};
        for (long i = 0, place = row * channels + at; i < height; i++, place += channels) {
          __builtin_prefetch(gradient + place + height * channels), __builtin_prefetch(x + place + height * channels);
          plain += load(gradient + place, count);
          weighted += load(gradient + place, count) * (load(x + place, count) - centre);
        }
        store(own + at, load(own + at) + plain), store(own + stride + at, load(own + stride + at) + weighted);
      });
    });
  });
  sums.add_up(1);

  float *shift = totals.floats, *slope = shift + stride, *factor = slope + stride;
  for (long channel = 0; channel < channels; channel++) {
    float inverse = 1 / __builtin_sqrtf(variance[channel] + epsilon);
    result.offset[channel] = shift[channel], result.scale[channel] = rows ? slope[channel] * inverse : 0;
    shift[channel] /= rows, slope[channel] *= inverse * inverse / rows, factor[channel] = scale[channel] * inverse;
  }
  for_ranges(threads, parts, rows, [&](long, long first, long end) {
    for (long start = first * channels; start < end * channels; start += channels) {
      for_vectors(channels, [=](long at, long count) {
        Vector deviation = load(x + start + at, count) - load(mean + at, count);
        Vector centred = load(gradient + start + at, count) - load(shift + at) - deviation * load(slope + at);
        store(result.input + start + at, centred * load(factor + at), count);
      });
    }
  });
}

}  // namespace normalization
