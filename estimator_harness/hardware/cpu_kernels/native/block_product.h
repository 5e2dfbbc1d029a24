// Multiplies two blocks of matrices that fit the cache. All convolutions and matrix products come down to this.
#pragma once

#include "vectors.h"

// The left factor may lie in memory by rows or by columns, as its elements are read one at a time.
struct Left {
  const float* data;
  long row_stride, column_stride;
};

template <class Float>
struct Rows {
  Float* data;
  long stride;
};

#ifdef __AVX512F__
constexpr int WIDEST_PANEL = 4;  // In vectors. The sums of a tile must leave some registers for the factors.

// In bfloat16, each 32-bit word of a factor holds two neighbouring terms of the sum.
template <bool InPairs>
INLINE Vector plus_product(Vector sum, const float* left, Vector right) {
  if (!InPairs) return sum + *left * right;
  return _mm512_dpbf16_ps(sum, (__m512bh)right, (__m512bh)_mm512_set1_ps(*left));
}

// Rounds a block to bfloat16, and joins each two neighbouring columns. `to` may be the block itself.
inline void pair_columns(Rows<float> to, Rows<const float> from, long rows, long columns) {
  for (long row = 0; row < rows; row++) {
    for (long column = 0; column < columns; column += 2 * LANES) {
      const float* source = from.data + row * from.stride + column;
      Vector low = load(source, columns - column), high = load(source + LANES, larger(0, columns - column - LANES));
      store(to.data + row * to.stride + column / 2, (Vector)_mm512_cvtne2ps_pbh(high, low));
    }
  }
}

// Rounds a block to bfloat16, and joins each two neighbouring rows. `to` may be the block itself.
inline void pair_rows(Rows<float> to, Rows<const float> from, long rows, long columns) {
  typedef short Halves __attribute__((vector_size(64)));
  constexpr Halves order = {0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
                            8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  for (long row = 0; row < rows; row += 2) {
    const float* source = from.data + row * from.stride;
    for_vectors(columns, [&](long at, long count) {
      __builtin_prefetch(source + 8 * from.stride + at), __builtin_prefetch(source + 9 * from.stride + at);
      Vector even = load(source + at, count), odd = load(source + from.stride + at, row + 1 < rows ? count : 0);
      __m512i pairs = _mm512_permutexvar_epi16((__m512i)order, (__m512i)_mm512_cvtne2ps_pbh(odd, even));
      store(to.data + row / 2 * to.stride + at, (Vector)pairs);
    });
  }
}
#else
constexpr int WIDEST_PANEL = 2;

template <bool>
INLINE Vector plus_product(Vector sum, const float* left, Vector right) {
  return sum + *left * right;
}
#endif

// The height of a tile divides this, whatever its width.
constexpr long ROW_GROUP = 24;

// Computes `rows` rows of a panel that is `Width` vectors wide, one tile at a time, with the tile's sums in registers.
template <int Width, bool InPairs>
void multiply_panel(Left left, Rows<const float> right, Rows<float> result, long rows, long terms, bool adds) {
  constexpr int Height = Width == WIDEST_PANEL ? 6 : 8;
  for (long first = 0; first < rows; first += Height) {
    Vector sums[Height][Width] = {};
    const float* starts[Height];
    UNROLL for (int i = 0; i < Height; i++) {
      long row = smaller(first + i, rows - 1);  // A tile that overhangs repeats the last row, and does not store it.
      starts[i] = left.data + row * left.row_stride;
      UNROLL for (int j = 0; j < Width * LANES; j += 16) __builtin_prefetch(result.data + row * result.stride + j, 1);
    }
    const float* factors = right.data;
    _Pragma("clang loop unroll_count(2)") for (long term = 0, at = 0; term < terms;
                                               term++, at += left.column_stride, factors += right.stride) {
      UNROLL for (int i = 0; i < Height; i++) {
        UNROLL for (int j = 0; j < Width; j++) {
          sums[i][j] = plus_product<InPairs>(sums[i][j], starts[i] + at, load(factors + j * LANES));
        }
      }
    }
    UNROLL for (int i = 0; i < Height; i++) {
      if (first + i >= rows) break;
      float* to = result.data + (first + i) * result.stride;
      UNROLL for (int j = 0; j < Width; j++)
          store(to + j * LANES, adds ? sums[i][j] + load(to + j * LANES) : sums[i][j]);
    }
  }
}

// Stores the product in `result`, or adds it. The rows of `right` and `result` must have room for whole vectors.
template <bool InPairs = false>
void multiply_blocks(Left left, Rows<const float> right, Rows<float> result, long rows, long columns, long terms,
                     bool adds) {
  for (long row = 0; row < rows; row += ROW_GROUP) {
    Left group = {left.data + row * left.row_stride, left.row_stride, left.column_stride};
    for (long column = 0, width; column < columns; column += width * LANES) {
      width = even_part(parts_of(columns - column, LANES), WIDEST_PANEL);
      auto panel = width == WIDEST_PANEL ? multiply_panel<WIDEST_PANEL, InPairs>
                   : width == 1          ? multiply_panel<1, InPairs>
                   : width == 2          ? multiply_panel<2, InPairs>
                                         : multiply_panel<WIDEST_PANEL - 1, InPairs>;
      panel(group, {right.data + column, right.stride}, {result.data + row * result.stride + column, result.stride},
            smaller(ROW_GROUP, rows - row), terms, adds);
    }
  }
}
