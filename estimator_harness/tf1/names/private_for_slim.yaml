# Private names that `tf_slim` imports, and whose arithmetic has changed since 1.15.
tensorflow.python.layers.normalization:
  ours.contrib.layers.batch_normalization: BatchNormalization
tensorflow.python.ops.nn:
  ours.contrib.layers.batch_normalization: fused_batch_norm
