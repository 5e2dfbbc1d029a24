// The transforms of Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308), which gets four outputs of a
// filter with three taps from six multiplications in place of twelve.
//
// They evaluate polynomials at 0, ±5/8, ±3/2 and infinity, which rounds better than at the usual 0, ±1 and ±2.
#pragma once

#include "vectors.h"

namespace winograd {

constexpr int TAPS = 3, TILE = 4, SIDE = 6, POINTS = SIDE * SIDE;
constexpr float A = 0.625, B = 1.5, A2 = A * A, B2 = B * B;
constexpr float SCALE_0 = 1 / (A2 * B2), SCALE_A = 1 / (2 * A2 * (A2 - B2)), SCALE_B = 1 / (2 * B2 * (B2 - A2));

// Each transform turns `From` values into `To`. The order of the points is A, -A, B, -B, 0, infinity.
struct Inputs {
  static constexpr int From = SIDE, To = SIDE;
  template <class T>
  static constexpr INLINE void apply(const T* x, T* y) {
    T even_a = x[4] - B2 * x[2], odd_a = x[3] - B2 * x[1], even_b = x[4] - A2 * x[2], odd_b = x[3] - A2 * x[1];
    y[0] = even_a + A * odd_a, y[1] = even_a - A * odd_a, y[2] = even_b + B * odd_b, y[3] = even_b - B * odd_b;
    y[4] = even_a - A2 * (x[2] - B2 * x[0]), y[5] = x[5] - B2 * x[3] - A2 * odd_a;
  }
};

struct Filter {
  static constexpr int From = TAPS, To = SIDE;
  template <class T>
  static constexpr INLINE void apply(const T* x, T* y) {
    T even_a = SCALE_A * x[0] + SCALE_A * A2 * x[2], even_b = SCALE_B * x[0] + SCALE_B * B2 * x[2];
    y[0] = even_a + SCALE_A * A * x[1], y[1] = even_a - SCALE_A * A * x[1];
    y[2] = even_b + SCALE_B * B * x[1], y[3] = even_b - SCALE_B * B * x[1];
    y[4] = SCALE_0 * x[0], y[5] = x[2];
  }
};

struct Outputs {
  static constexpr int From = SIDE, To = TILE;
  template <class T>
  static constexpr INLINE void apply(const T* x, T* y) {
    T even_a = x[0] + x[1], odd_a = x[0] - x[1], even_b = x[2] + x[3], odd_b = x[2] - x[3];
    y[0] = even_a + even_b + x[4], y[1] = A * odd_a + B * odd_b;
    y[2] = A2 * even_a + B2 * even_b, y[3] = x[5] + A2 * A * odd_a + B2 * B * odd_b;
  }
};

// The transpose of `Outputs`.
struct OutputGradients {
  static constexpr int From = TILE, To = SIDE;
  template <class T>
  static constexpr INLINE void apply(const T* x, T* y) {
    T even_a = x[0] + A2 * x[2], odd_a = x[1] + A2 * x[3], even_b = x[0] + B2 * x[2], odd_b = x[1] + B2 * x[3];
    y[0] = even_a + A * odd_a, y[1] = even_a - A * odd_a, y[2] = even_b + B * odd_b, y[3] = even_b - B * odd_b;
    y[4] = x[0], y[5] = x[3];
  }
};

// The transpose of `Filter`.
struct FilterGradient {
  static constexpr int From = SIDE, To = TAPS;
  template <class T>
  static constexpr INLINE void apply(const T* x, T* y) {
    T even_a = x[0] + x[1], even_b = x[2] + x[3];
    y[0] = SCALE_0 * x[4] + SCALE_A * even_a + SCALE_B * even_b;
    y[1] = SCALE_A * A * (x[0] - x[1]) + SCALE_B * B * (x[2] - x[3]);
    y[2] = x[5] + SCALE_A * A2 * even_a + SCALE_B * B2 * even_b;
  }
};

// Applies a transform down the columns of a square, and then along its rows.
template <class Transform, class Read, class Write>
INLINE void transform_square(const Read& read, const Write& write) {
  constexpr int From = Transform::From, To = Transform::To;
  Vector half[To][From], before[From], after[To];
  UNROLL for (int column = 0; column < From; column++) {
    UNROLL for (int row = 0; row < From; row++) before[row] = read(row, column);
    Transform::apply(before, after);
    UNROLL for (int row = 0; row < To; row++) half[row][column] = after[row];
  }
  UNROLL for (int row = 0; row < To; row++) {
    Transform::apply(half[row], after);
    UNROLL for (int column = 0; column < To; column++) write(row, column, after[column]);
  }
}

// A transform as a matrix. Along the depth of a volume, one point is computed at a time, as a weighted sum of planes.
template <class Transform>
struct Coefficients {
  float of[Transform::From][Transform::To] = {};

  constexpr Coefficients() {
    for (int from = 0; from < Transform::From; from++) {
      float unit[Transform::From] = {};
      unit[from] = 1;
      Transform::apply(unit, of[from]);
    }
  }
};

template <class Transform>
constexpr Coefficients<Transform> COEFFICIENTS;

}  // namespace winograd
