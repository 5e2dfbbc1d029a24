// Registers the operations with TensorFlow, and a graph optimizer that hands marked graphs to Python for rewriting.

#include <string.h>

#include "operations.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace {

struct Words {
  long count, values[];
};

void* read_words(void* construction) {
  void* status = TF_NewStatus();
  int count = 0, bytes;
  TF_OpKernelConstruction_GetAttrSize(construction, "words", &count, &bytes, status);
  Words* words = (Words*)new_floats(2 * (count + 1));
  TF_OpKernelConstruction_GetAttrInt64List(construction, "words", words->values, words->count = count, status);
  TF_DeleteStatus(status);
  return words;
}

template <void (*operation)(Call&)>
void compute(void* words, void* context) {
  // TensorFlow's pools flush denormal numbers to zero, but a session may also run on its caller's thread. The workers
  // inherit the mode from the thread that starts them.
  constexpr unsigned FLUSHING = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
  unsigned mode = _mm_getcsr();
  _mm_setcsr(FLUSHING);
  Call call(context, ((Words*)words)->values, ((Words*)words)->count);
  operation(call);
  _mm_setcsr(mode);
}

void register_operation(const char* name, void (*kernel)(void*, void*), void* status) {
  void* builder = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(builder, "inputs: T");
  TF_OpDefinitionBuilderAddOutput(builder, "outputs: N * float");
  TF_OpDefinitionBuilderAddAttr(builder, "T: list({float, int32})");
  TF_OpDefinitionBuilderAddAttr(builder, "N: int");
  TF_OpDefinitionBuilderAddAttr(builder, "words: list(int)");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(builder, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(builder, status);
  TF_RegisterKernelBuilder(name, TF_NewKernelBuilder(name, "CPU", read_words, kernel, free), status);
}

// These four have the layout of TF_Buffer, TP_OptimizerConfigs, TP_Optimizer and TP_OptimizerRegistrationParams.
struct Bytes {
  const void* data;
  size_t size;
  void (*release)(void*, size_t);
};

struct Extensible {
  size_t struct_size;
  void* extension;
};

struct Optimizer : Extensible {
  void* (*create)();
  void (*optimize)(void*, const Bytes* graph, void* item, Bytes* result, void* status);
};

struct Registration : Extensible {
  int version[3];
  const char* device;
  Extensible* configs;
  Optimizer* optimizer;
};

struct Request {
  const Bytes* graph;
  void* item;
  Bytes* result;
};

const char* mark;
void (*rewrite)(const void* graph, size_t size, void* item, Bytes* result);

void optimize(void*, const Bytes* graph, void* item, Bytes* result, void* status) {
  if (!memmem(graph->data, graph->size, mark, strlen(mark))) {
    *result = {graph->data, graph->size, nullptr};
    return;
  }
  // On the main thread, Python would run signal handlers within the callback, where their exceptions are lost.
  auto serve = [](void* argument) -> void* {
    auto [graph, item, result] = *(Request*)argument;
    rewrite(graph->data, graph->size, item, result);
    return nullptr;
  };
  Request request = {graph, item, result};
  pthread_t thread;
  if (!pthread_create(&thread, nullptr, serve, &request)) pthread_join(thread, nullptr);
  constexpr int INTERNAL = 13;
  if (!result->data) TF_SetStatus(status, INTERNAL, "The graph could not be given the harness's CPU kernels.");
}

}  // namespace

// Registers the operations. Returns the name of a function that TensorFlow lacks, or null.
EXPORT const char* start(void* tensorflow, const char* graph_mark, decltype(rewrite) callback) {
  if (const char* missing = find_tensorflow_functions(tensorflow)) return missing;
  mark = strdup(graph_mark), rewrite = callback;
  pthread_key_create(&scratch_key, free);
  void* status = TF_NewStatus();
  register_operation("HarnessConv", compute<convolution<FORWARD>>, status);
  register_operation("HarnessConvBackpropInput", compute<convolution<INPUT_GRADIENT>>, status);
  register_operation("HarnessConvBackpropFilter", compute<convolution<FILTER_GRADIENT>>, status);
  register_operation("HarnessMatMul", compute<matrix_product>, status);
  register_operation("HarnessFormula", compute<formula>, status);
  register_operation("HarnessSoftmax", compute<short_softmax>, status);
  register_operation("HarnessBatchNormStatistics", compute<batch_statistics>, status);
  register_operation("HarnessBatchNormGrad", compute<batch_norm_gradients>, status);
  TF_DeleteStatus(status);
  return nullptr;
}

// The callback gives its result with this.
EXPORT void answer(Bytes* result, const void* graph, size_t size) {
  *result = {memcpy(new_floats(size / sizeof(float) + 1), graph, size), size, [](void* data, size_t) { free(data); }};
}

// TensorFlow calls this when it loads the library as a plugin.
EXPORT void TF_InitGraph(Registration* registration, void*) {
  registration->device = "CPU";
  registration->optimizer->optimize = optimize;
}
