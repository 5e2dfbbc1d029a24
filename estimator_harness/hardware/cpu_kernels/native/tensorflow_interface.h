// The part of TensorFlow's C interface that the kernels use. It is stable across versions, so one build serves them
// all.
#pragma once

#include <dlfcn.h>

#include "product.h"
#include "shapes.h"

// The functions are looked up when the library starts, as each TensorFlow has them in a folder of its own.
#define TENSORFLOW_FUNCTIONS(F)                                                                                        \
  F(void*, TF_NewStatus, ())                                                                                           \
  F(void, TF_DeleteStatus, (void*))                                                                                    \
  F(void, TF_SetStatus, (void*, int code, const char*))                                                                \
  F(int, TF_GetCode, (void*))                                                                                          \
  F(void*, TF_NewOpDefinitionBuilder, (const char*))                                                                   \
  F(void, TF_OpDefinitionBuilderAddInput, (void*, const char*))                                                        \
  F(void, TF_OpDefinitionBuilderAddOutput, (void*, const char*))                                                       \
  F(void, TF_OpDefinitionBuilderAddAttr, (void*, const char*))                                                         \
  F(void, TF_OpDefinitionBuilderSetShapeInferenceFunction, (void*, void (*)(void*, void*)))                            \
  F(void, TF_ShapeInferenceContextSetUnknownShape, (void*, void* status))                                              \
  F(void, TF_RegisterOpDefinition, (void*, void* status))                                                              \
  F(void*, TF_NewKernelBuilder, (const char*, const char*, void* (*)(void*), void (*)(void*, void*), void (*)(void*))) \
  F(void, TF_RegisterKernelBuilder, (const char*, void*, void* status))                                                \
  F(void, TF_OpKernelConstruction_GetAttrSize, (void*, const char*, int* count, int* bytes, void* status))             \
  F(void, TF_OpKernelConstruction_GetAttrInt64List, (void*, const char*, long*, int, void* status))                    \
  F(void, TF_OpKernelContext_Failure, (void*, void* status))                                                           \
  F(int, TF_NumInputs, (void*))                                                                                        \
  F(void, TF_GetInput, (void*, int, void** tensor, void* status))                                                      \
  F(void*, TF_ForwardInputOrAllocateOutput,                                                                            \
    (void*, const int*, int, int output, const long*, int, int*, void* status))                                        \
  F(int, TF_NumDims, (void*))                                                                                          \
  F(long, TF_Dim, (void*, int))                                                                                        \
  F(void*, TF_TensorData, (void*))                                                                                     \
  F(void, TF_DeleteTensor, (void*))

#define DECLARE(Result, name, parameters) inline Result(*name) parameters;
TENSORFLOW_FUNCTIONS(DECLARE)

// Returns the name of a function that the library lacks, or null.
inline const char* find_tensorflow_functions(void* library) {
#define FIND(Result, name, parameters) \
  if (!(name = (decltype(name))dlsym(library, #name))) return #name;
  TENSORFLOW_FUNCTIONS(FIND)
  return nullptr;
}

struct Tensor {
  float* data;
  Shape shape;
};

// One run of one operation. After a failure, the kernel must return without touching any tensor.
class Call {
 public:
  // An operation's words are the number of threads, whether to use bfloat16, and then its own arguments.
  Call(void* context, const long* words, long count)
      : settings{words[0], words[1] != 0}, arguments(words + 2), argument_count(count - 2), context_(context) {}

  ~Call() {
    if (has_failed()) TF_OpKernelContext_Failure(context_, status_);
    TF_DeleteStatus(status_);
  }

  const Settings settings;
  const long* const arguments;
  const long argument_count;

  bool has_failed() const { return TF_GetCode(status_); }
  int input_count() const { return TF_NumInputs(context_); }

  Tensor input(int index) {
    void* handle = nullptr;
    if (!has_failed()) TF_GetInput(context_, index, &handle, status_);
    return opened(handle);
  }

  // The output takes over the memory of one of the first `reusable` inputs, if nothing else needs that any more.
  float* output(int index, const Shape& shape, int reusable = 0) {
    if (has_failed()) return nullptr;
    int candidates[64], taken;
    for (int input = 0; input < reusable; input++) candidates[input] = input;
    return opened(TF_ForwardInputOrAllocateOutput(context_, candidates, reusable, index, shape.sides, shape.rank,
                                                  &taken, status_))
        .data;
  }

  // Fails with a message about two shapes unless the condition holds, and returns whether all is well.
  bool require(bool condition, const char* problem, const Shape& one, const Shape& other) {
    if (condition || has_failed()) return !has_failed();
    char text[768];
    int length = snprintf(text, sizeof text, "%s:", problem);
    for (const Shape* shape : (const Shape*[]){&one, &other}) {
      length += sprintf(text + length, shape == &one ? " [" : " vs. [");
      for (int axis = 0; axis < shape->rank; axis++)
        length += sprintf(text + length, axis ? ",%ld" : "%ld", shape->sides[axis]);
      length += sprintf(text + length, "]");
    }
    TF_SetStatus(status_, INVALID_ARGUMENT, text);
    return false;
  }

 private:
  static constexpr int INVALID_ARGUMENT = 3;

  // The context keeps the memory alive. A handle that stayed open would keep an output from taking it over.
  Tensor opened(void* handle) {
    if (!handle) return {};
    Tensor tensor = {(float*)TF_TensorData(handle), {TF_NumDims(handle)}};
    if (tensor.shape.rank > MOST_AXES) {
      TF_SetStatus(status_, INVALID_ARGUMENT, "A tensor has more axes than its static shape says.");
      tensor = {};
    }
    for (int axis = 0; axis < tensor.shape.rank; axis++) tensor.shape.sides[axis] = TF_Dim(handle, axis);
    TF_DeleteTensor(handle);
    return tensor;
  }

  void* context_;
  void* status_ = TF_NewStatus();
};
