// Computes the softmax of a few classes for each of many pixels, or its logarithm. TensorFlow's is slow for short rows.
#pragma once

#include "exponentials.h"
#include "threads.h"

// The exponentials of a block of rows are taken together, so that they fill the vectors.
inline void softmax(const float* logits, long rows, long columns, bool takes_logarithm, float* result, long threads) {
  long height = parts_of(1024, columns);
  for_ranges(threads, parts_for(threads, rows, larger(columns, LANES)), rows, [&](long, long first, long end) {
    for (float* powers = scratch(height * columns); first < end; first += height) {
      long size = smaller(height, end - first) * columns;
      const float* from = logits + first * columns;
      float* to = result + first * columns;
      for (long start = 0; start < size; start += columns) {
        float most = from[start];
        for (long at = start + 1; at < start + columns; at++) most = from[at] > most ? from[at] : most;
        for (long at = start; at < start + columns; at++) to[at] = from[at] - most;
      }
      for_vectors(size,
                  [&](long at, long count) { store(powers + at, Exponential(load(to + at, count)).value(), count); });
      for (long start = 0; start < size; start += columns) {
        float sum = 0;
        for (long at = start; at < start + columns; at++) sum += powers[at];
        float factor = 1 / sum, logarithm = takes_logarithm ? __builtin_logf(sum) : 0;
        for (long at = start; at < start + columns; at++)
          to[at] = takes_logarithm ? to[at] - logarithm : powers[at] * factor;
      }
    }
  });
}
