// The exponential function and those that are made from it, to within a few units in the last place.
#pragma once

#include "vectors.h"

INLINE Vector clamped(Vector x, float low, float high) { return x < low ? filled(low) : x > high ? filled(high) : x; }

// exp(x) as `power * (1 + excess)`, with a power of two. It is 0 below about -87.7, and stops growing at 88.
struct Exponential {
  Vector power, excess;

  INLINE explicit Exponential(Vector x) {
    constexpr float LOG_2_HIGH = 0.693359375, LOG_2_LOW = 0.6931471805599453 - 0.693359375;
    constexpr float FACTORIALS[] = {720, 120, 24, 6, 2};
    x = clamped(x, -88, 88);
    Vector twos = __builtin_elementwise_roundeven(x * (1 / (LOG_2_HIGH + LOG_2_LOW)));
    Vector rest = x - twos * LOG_2_HIGH - twos * LOG_2_LOW, series = filled(1.0f / 5040);
    UNROLL for (float factorial : FACTORIALS) series = series * rest + 1 / factorial;
    power = (Vector)((Integers)(twos + (0x1p23f + 127)) << 23), excess = rest + series * (rest * rest);
  }

  INLINE Vector value() const { return power * excess + power; }
  INLINE Vector minus_one() const { return power * excess + (power - 1); }
};

INLINE Vector sigmoid(Vector x) { return 1 / (1 + Exponential(-x).value()); }

INLINE Vector hyperbolic_tangent(Vector x) {
  Vector grown = Exponential(2 * clamped(x, -10, 10)).minus_one();
  return grown / (grown + 2);
}
