// Vectors of floats in the width of the instruction set that is compiled for, and the ways to move them.
#pragma once

#include <immintrin.h>

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")

#ifdef __AVX512F__
constexpr long LANES = 16;
#else
constexpr long LANES = 8;
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef float UnalignedVector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int Integers __attribute__((vector_size(4 * LANES)));

INLINE long smaller(long a, long b) { return a < b ? a : b; }
INLINE long larger(long a, long b) { return a > b ? a : b; }
INLINE long parts_of(long size, long part) { return (size + part - 1) / part; }
INLINE long rounded_up(long size, long unit) { return parts_of(size, unit) * unit; }

// Returns the size of the fewest equal parts, none above `limit`, as a multiple of `unit`.
INLINE long even_part(long size, long limit, long unit = 1) {
  return rounded_up(larger(1, parts_of(size, larger(1, parts_of(size, limit)))), unit);
}

INLINE Vector filled(float value) { return value - Vector{}; }
INLINE Vector load(const float* from) { return *(const UnalignedVector*)from; }
INLINE void store(float* to, Vector value) { *(UnalignedVector*)to = value; }

// With a `count` below LANES, these two touch only that many floats. The other lanes are loaded as zeros.
#ifdef __AVX512F__
INLINE __mmask16 first_lanes(long count) { return (1u << smaller(count, LANES)) - 1; }
INLINE Vector load(const float* from, long count) { return _mm512_maskz_loadu_ps(first_lanes(count), from); }
INLINE void store(float* to, Vector value, long count) { _mm512_mask_storeu_ps(to, first_lanes(count), value); }
#else
INLINE __m256i first_lanes(long count) { return (__m256i)(Integers{0, 1, 2, 3, 4, 5, 6, 7} < (int)count); }
INLINE Vector load(const float* from, long count) {
  return count >= LANES ? load(from) : (Vector)_mm256_maskload_ps(from, first_lanes(count));
}
INLINE void store(float* to, Vector value, long count) {
  if (count >= LANES) return store(to, value);
  UNROLL for (int lane = 0; lane < LANES - 1; lane++) {  // AMD's CPUs take longer for a masked store.
    if (lane < count) ((volatile float*)to)[lane] = value[lane];
  }
}
#endif

// Calls `work(start, count)` for each vector of an array.
template <class Work>
INLINE void for_vectors(long size, Work work) {
  long start = 0;
  for (; start + LANES <= size; start += LANES) work(start, LANES);
  if (start < size) work(start, size - start);
}

INLINE void copy_floats(float* to, const float* from, long size) {
  for_vectors(size, [&](long at, long count) { store(to + at, load(from + at, count), count); });
}

INLINE void fill_floats(float* to, float value, long size) {
  for_vectors(size, [&](long at, long count) { store(to + at, filled(value), count); });
}

// Alternates the lanes of two vectors, and leaves the first half of the result in `a` and the second in `b`.
INLINE void interleave(Vector& a, Vector& b) {
#ifdef __AVX512F__
  Vector low = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  b = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
#else
  Vector low = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
  b = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
#endif
  a = low;
}

INLINE void transpose(Vector (&square)[LANES]) {
  UNROLL for (int distance = LANES / 2; distance > 0; distance /= 2) {
    UNROLL for (int row = 0; row < LANES; row++) {
      if (!(row & distance)) interleave(square[row], square[row + distance]);
    }
  }
}

// Copies a matrix of `rows` by `columns` to one of `columns` by `rows`. A stride is the distance between two rows.
inline void copy_transposed(float* to, long to_stride, const float* from, long from_stride, long rows, long columns) {
  for (long row = 0; row < rows; row += LANES) {
    for (long column = 0; column < columns; column += LANES) {
      Vector square[LANES];
      const float* source = from + row * from_stride + column;
      float* target = to + column * to_stride + row;
      if (row + LANES <= rows && column + LANES <= columns) {
        UNROLL for (int i = 0; i < LANES; i++) {
          square[i] = load(source + i * from_stride);
          __builtin_prefetch(source + (i + LANES) * from_stride);
        }
        transpose(square);
        UNROLL for (int i = 0; i < LANES; i++) store(target + i * to_stride, square[i]);
        continue;
      }
      for (long i = 0; i < smaller(LANES, rows - row); i++) {
        for (long j = 0; j < smaller(LANES, columns - column); j++)
          target[j * to_stride + i] = source[i * from_stride + j];
      }
    }
  }
}
