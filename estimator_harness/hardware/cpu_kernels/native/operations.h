// The operations: each checks the shapes of its inputs, makes its outputs, and picks a kernel by those shapes alone.
#pragma once

#include "depthwise.h"
#include "direct.h"
#include "formulas.h"
#include "normalization.h"
#include "softmax.h"
#include "tensorflow_interface.h"
#include "winograd.h"

enum Pass { FORWARD, INPUT_GRADIENT, FILTER_GRADIENT };

struct ConvolutionArguments {
  long rank, is_depthwise, pads_to_same_size;
  struct {
    long stride, dilation, before, after;
  } axes[3];
};

// Reads a shape that is given as a vector of int32.
inline Shape shape_in(const Tensor& sizes) {
  Shape shape = {(int)smaller(sizes.shape.size(), MOST_AXES)};
  for (int axis = 0; axis < shape.rank; axis++) shape.sides[axis] = ((const int*)sizes.data)[axis];
  return shape;
}

// The inputs are those of TensorFlow's own operations: the input, the filter, and the output's gradient. The one whose
// gradient is wanted is given by its sizes.
template <Pass pass>
void convolution(Call& call) {
  const auto& arguments = *(const ConvolutionArguments*)call.arguments;
  Tensor input = call.input(0), filter = call.input(1), gradient = pass == FORWARD ? Tensor{} : call.input(2);
  if (pass == INPUT_GRADIENT) input.shape = shape_in(input);
  if (pass == FILTER_GRADIENT) filter.shape = shape_in(filter);
  int rank = arguments.rank;
  bool fits =
      input.shape.rank == rank && filter.shape.rank == rank && input.shape.from_end(0) == filter.shape.from_end(1);
  for (int axis = 0; axis < rank; axis++) fits &= input.shape.sides[axis] >= 0 && filter.shape.sides[axis] > 0;
  fits &= !arguments.is_depthwise || filter.shape.from_end(0) == 1;
  if (!call.require(fits, "The input does not fit the filter", input.shape, filter.shape)) return;

  Convolution shape = {input.shape.sides[0], input.shape.from_end(0), filter.shape.from_end(arguments.is_depthwise)};
  shape.axes[0] = {1, 1, 1, 1, 1, 0};
  Shape output = input.shape;
  output.sides[rank - 1] = shape.outputs;
  for (int axis = 0; axis < rank - 2; axis++) {
    auto [stride, dilation, before, after] = arguments.axes[axis];
    long size = input.shape.sides[axis + 1], taps = filter.shape.sides[axis], reach = (taps - 1) * dilation + 1;
    long count =
        arguments.pads_to_same_size ? parts_of(size, stride) : (size + before + after - reach + stride) / stride;
    if (arguments.pads_to_same_size) before = larger(0, (count - 1) * stride + reach - size) / 2;
    if (!call.require(count >= 0, "The input is smaller than the filter", input.shape, filter.shape)) return;
    shape.axes[axis + 5 - rank] = {size, output.sides[axis + 1] = count, taps, stride, dilation, before};
  }
  call.require(pass == FORWARD || gradient.shape == output, "The gradient does not fit the output", gradient.shape,
               output);
  const Shape& wanted = pass == FORWARD ? output : pass == INPUT_GRADIENT ? input.shape : filter.shape;
  float* result = call.output(0, wanted);
  if (call.has_failed()) return;
  if (!input.shape.size() || !output.size()) return fill_floats(result, 0, wanted.size());

#define KERNELS(kind) \
  (pass == FORWARD ? kind::convolve : pass == INPUT_GRADIENT ? kind::input_gradient : kind::filter_gradient)
  auto kernel = arguments.is_depthwise   ? KERNELS(depthwise)
                : winograd::suits(shape) ? KERNELS(winograd)
                                         : KERNELS(direct);
  kernel(shape, (pass == INPUT_GRADIENT ? gradient : input).data, (pass == FILTER_GRADIENT ? gradient : filter).data,
         result, call.settings);
}

// The arguments say whether each factor is transposed. Axes before the last two are broadcast.
inline void matrix_product(Call& call) {
  Tensor a = call.input(0), b = call.input(1);
  bool turns_a = call.arguments[0], turns_b = call.arguments[1];
  long rows = a.shape.from_end(!turns_a), terms = a.shape.from_end(turns_a), columns = b.shape.from_end(turns_b);
  Shape a_batch = a.shape, b_batch = b.shape;
  a_batch.rank -= 2, b_batch.rank -= 2;
  Shape batch = a_batch;
  bool fits =
      a_batch.rank >= 0 && b_batch.rank >= 0 && terms == b.shape.from_end(!turns_b) && batch.broadcast_with(b_batch);
  if (!call.require(fits, "Matrix size-incompatible", a.shape, b.shape)) return;
  Shape shape = batch;
  shape.sides[shape.rank++] = rows, shape.sides[shape.rank++] = columns;
  float* result = call.output(0, shape);
  if (call.has_failed() || !shape.size()) return;

  Broadcast in_a(a_batch, batch), in_b(b_batch, batch);
  long count = batch.size(), threads = call.settings.threads;
  bool by_matrices = count >= 2 * threads;
  Settings settings = {by_matrices ? 1 : threads, call.settings.in_bfloat16};
  long parts = by_matrices ? parts_for(threads, count, rows * columns * parts_of(terms, LANES)) : 1;
  for_ranges(threads, parts, count, [&](long, long index, long end) {
    for (; index < end; index++) {
      Matrix left(a.data + in_a.source_of(index) * rows * terms, a.shape.from_end(0));
      Matrix right(b.data + in_b.source_of(index) * terms * columns, b.shape.from_end(0), turns_b);
      Product{left, turns_a, right, rows, columns, terms}.compute(result + index * rows * columns, settings);
    }
  });
}

// The arguments are the steps.
inline void formula(Call& call) {
  int inputs = call.input_count();
  Tensor tensors[formulas::MOST_VALUES / 2];
  Shape shape;
  for (int index = 0; index < inputs; index++) {
    tensors[index] = call.input(index);
    if (!call.require(shape.broadcast_with(tensors[index].shape), "Incompatible shapes", shape, tensors[index].shape))
      return;
  }
  float* result = call.output(0, shape, inputs);
  if (call.has_failed() || !shape.size()) return;
  formulas::Operand operands[formulas::MOST_VALUES / 2];
  for (int index = 0; index < inputs; index++) operands[index] = {tensors[index].data, {tensors[index].shape, shape}};
  long steps = call.argument_count * sizeof(long) / sizeof(formulas::Step);
  formulas::evaluate(operands, inputs, (const formulas::Step*)call.arguments, steps, result, shape.size(),
                     call.settings.threads);
}

// The argument says whether to take the logarithm.
inline void short_softmax(Call& call) {
  Tensor logits = call.input(0);
  float* result = call.output(0, logits.shape, 1);
  if (call.has_failed() || !logits.shape.size()) return;
  long columns = logits.shape.from_end(0);
  softmax(logits.data, logits.shape.size() / columns, columns, call.arguments[0], result, call.settings.threads);
}

inline float float_argument(const Call& call, int index) {
  return __builtin_bit_cast(float, (int)call.arguments[index]);
}

inline const float* per_channel_input(Call& call, int index, const Shape& whole) {
  Tensor tensor = call.input(index);
  bool fits = tensor.shape.size() == whole.from_end(0) && whole.from_end(0) > 0;
  call.require(fits, "Normalization needs one value for each channel", tensor.shape, whole);
  return tensor.data;
}

// Has the inputs of FusedBatchNormV3 in training, and its outputs from 1 to 5. Outputs 0 and 6 are what the deviations
// from the mean are to be multiplied by, and what is then to be added. The arguments are epsilon and the share of this
// batch in the running statistics.
inline void batch_statistics(Call& call) {
  Tensor x = call.input(0);
  float epsilon = float_argument(call, 0), share = float_argument(call, 1);
  const float* given[5] = {};
  for (int index = 1; index < (share == 1 ? 3 : 5); index++) given[index] = per_channel_input(call, index, x.shape);
  long channels = x.shape.from_end(0);
  float* outputs[7];
  for (int index = 0; index < 7; index++) outputs[index] = call.output(index, {1, {index == 5 ? 0 : channels}});
  if (call.has_failed()) return;

  auto [factor, running_mean, running_variance, mean, variance, unused, offset] = outputs;
  long rows = x.shape.size() / channels;
  normalization::moments(x.data, rows, channels, mean, variance, call.settings.threads);
  for (long channel = 0; channel < channels; channel++) {
    auto running = [&](int index, float value) {
      return share == 1 ? value : (1 - share) * given[index][channel] + share * value;
    };
    factor[channel] = given[1][channel] / __builtin_sqrtf(variance[channel] + epsilon),
    offset[channel] = given[2][channel];
    running_mean[channel] = running(3, mean[channel]);
    running_variance[channel] = running(4, variance[channel] * ((float)rows / larger(1, rows - 1)));
  }
}

// Has the inputs and the outputs of FusedBatchNormGradV3 in training. The argument is epsilon.
inline void batch_norm_gradients(Call& call) {
  Tensor gradient = call.input(0), x = call.input(1);
  call.require(gradient.shape == x.shape, "The gradient does not fit the output", gradient.shape, x.shape);
  const float *scale = per_channel_input(call, 2, x.shape), *mean = per_channel_input(call, 3, x.shape);
  const float* variance = per_channel_input(call, 4, x.shape);
  long channels = x.shape.from_end(0);
  normalization::Gradients result = {call.output(0, x.shape, 2), call.output(1, {1, {channels}}),
                                     call.output(2, {1, {channels}})};
  call.output(3, {1, {0}}), call.output(4, {1, {0}});
  if (call.has_failed()) return;
  normalization::gradients(gradient.data, x.data, x.shape.size() / channels, channels, scale, mean, variance,
                           float_argument(call, 0), result, call.settings.threads);
}
