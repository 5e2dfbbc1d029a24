# Names that TensorFlow still has, but whose behaviour has changed since 1.15. `tf_slim` imports the private ones.
tensorflow: &top
  ours.removed.numpy_in_graphs: py_func
tensorflow.compat.v1: *top

tensorflow.nn: &nn
  ours.removed.batch_normalization: fused_batch_norm
tensorflow.compat.v1.nn: *nn
tensorflow.python.ops.nn: *nn
tensorflow.python.ops.nn_impl: *nn

tensorflow.layers: &layers
  ours.removed.batch_normalization: BatchNormalization batch_normalization
tensorflow.compat.v1.layers: *layers
tensorflow.python.layers.layers: *layers
tensorflow.python.layers.normalization: *layers

tensorflow.keras.backend: &backend
  ours.removed.keras_2_2: batch_dot
tensorflow.python.keras.backend: *backend
tensorflow.keras.layers: &keras_layers
  ours.removed.keras_2_2: BatchNormalization Lambda
tensorflow.python.keras.layers: *keras_layers
tensorflow.python.keras.layers.core: *keras_layers
tensorflow.python.keras.layers.normalization: *keras_layers
tensorflow.keras.losses: &losses
  ours.removed.keras_2_2: CosineSimilarity Huber cosine_similarity
tensorflow.python.keras.losses: *losses

# Scripts import these at the top, and call them only when asked to.
tensorflow.keras.experimental:
  nobody: export_saved_model load_from_saved_model
tensorflow.keras.utils: &utils
  nobody: HDF5Matrix multi_gpu_model
tensorflow.python.keras.utils: *utils
tensorflow.keras.wrappers.scikit_learn: &scikit_learn
  nobody: KerasClassifier KerasRegressor
tensorflow.python.keras.wrappers.scikit_learn: *scikit_learn

tensorflow.compat.v1.keras:
  like: tensorflow.keras
