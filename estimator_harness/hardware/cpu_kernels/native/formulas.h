// Evaluates a chain of element-wise operations in one pass over memory, a short stretch of the tensors at a time.
//
// Each operation rounds its result as it would alone. How a chain is cut into formulas therefore changes no bit.
#pragma once

#include "exponentials.h"
#include "shapes.h"
#include "threads.h"

namespace formulas {

// formulas.py has the same list.
enum Operation {
  ADD,
  SUBTRACT,
  MULTIPLY,
  DIVIDE,
  NEGATE,
  ROOT,
  INVERSE_ROOT,
  RELU,
  RELU_GRADIENT,
  LEAKY_RELU_GRADIENT,
  SIGMOID,
  SIGMOID_GRADIENT,
  TANH,
  TANH_GRADIENT,
};

// The operands number the formula's inputs first, and then the results of its steps.
struct Step {
  long operation, left, right, constant_bits;
};

constexpr long MOST_VALUES = 64, STRETCH = 512, LONGEST_PERIOD = 4096;

INLINE Vector root(Vector x) { return __builtin_elementwise_sqrt(x); }

inline void apply(const Step& step, float* to, const float* left, const float* right, long size) {
  auto each = [=](auto function) __attribute__((always_inline)) {
    for_vectors(size, [=](long at, long count) __attribute__((always_inline)) {
      store(to + at, function(load(left + at, count), load(right + at, count)), count);
    });
  };
  float constant = __builtin_bit_cast(float, (int)step.constant_bits);
  switch (step.operation) {
    case ADD:
      return each([](Vector a, Vector b) { return a + b; });
    case SUBTRACT:
      return each([](Vector a, Vector b) { return a - b; });
    case MULTIPLY:
      return each([](Vector a, Vector b) { return a * b; });
    case DIVIDE:
      return each([](Vector a, Vector b) { return a / b; });
    case NEGATE:
      return each([](Vector a, Vector) { return -a; });
    case ROOT:
      return each([](Vector a, Vector) { return root(a); });
    case INVERSE_ROOT:
      return each([](Vector a, Vector) { return 1 / root(a); });
    case RELU:
      return each([](Vector a, Vector) { return a < 0 ? Vector{} : a; });
    case RELU_GRADIENT:
      return each([](Vector a, Vector b) { return a * (b > 0 ? filled(1) : Vector{}); });
    case LEAKY_RELU_GRADIENT:
      return each([=](Vector a, Vector b) { return b > 0 ? a : a * constant; });
    case SIGMOID:
      return each([](Vector a, Vector) { return sigmoid(a); });
    case SIGMOID_GRADIENT:
      return each([](Vector y, Vector b) { return b * y * (1 - y); });
    case TANH:
      return each([](Vector a, Vector) { return hyperbolic_tangent(a); });
    case TANH_GRADIENT:
      return each([](Vector y, Vector b) { return b * (1 - y * y); });
  }
}

struct Operand {
  const float* data;
  Broadcast broadcast;
};

// `result` may be the memory of an operand that is not broadcast.
inline void evaluate(const Operand* operands, long inputs, const Step* steps, long step_count, float* result, long size,
                     long threads) {
  long stretches = parts_of(size, STRETCH), parts = parts_for(threads, stretches, STRETCH * parts_of(step_count, 2));
  for_ranges(threads, parts, stretches, [&](long, long stretch, long end) {
    // An operand that repeats, such as a bias, is written out once, for so long that a stretch can start at any phase.
    long periods[MOST_VALUES], starts[MOST_VALUES], room = 0;
    for (long value = 0; value < inputs + step_count; value++) {
      long period = value < inputs ? operands[value].broadcast.period() : 0;
      periods[value] = period <= LONGEST_PERIOD ? period : 0, starts[value] = room;
      room += padded(periods[value] + STRETCH + LANES);
    }
    float* memory = scratch(room);
    for (long input = 0; input < inputs; input++) {
      if (!periods[input]) continue;
      operands[input].broadcast.gather(memory + starts[input], operands[input].data, 0,
                                       smaller(size, periods[input] + STRETCH));
    }
    for (const float* values[MOST_VALUES]; stretch < end; stretch++) {
      long first = stretch * STRETCH, count = smaller(STRETCH, size - first);
      for (long input = 0; input < inputs; input++) {
        const Operand& operand = operands[input];
        values[input] = memory + starts[input];
        if (operand.broadcast.is_whole())
          values[input] = operand.data + first;
        else if (periods[input])
          values[input] += first % periods[input];
        else
          operand.broadcast.gather(memory + starts[input], operand.data, first, count);
      }
      for (long step = 0; step < step_count; step++) {
        float* to = step + 1 < step_count ? memory + starts[inputs + step] : result + first;
        apply(steps[step], to, values[steps[step].left], values[steps[step].right], count);
        values[inputs + step] = to;
      }
    }
  });
}

}  // namespace formulas
