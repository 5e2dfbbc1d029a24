# The public API of TensorFlow 1.15.
tensorflow:
  tf: "*"
  tensorflow: "*"
tensorflow.compat:
  tensorflow.compat: "*"
tensorflow.python:
  tensorflow.python: "*"
tensorflow.config:
  ours.removed.tensorflow_helpers: experimental_list_devices=list_devices
tensorflow.test: &test
  ours.removed.tensorflow_helpers: is_built_with_cuda is_built_with_gpu_support=is_built_with_cuda
tensorflow.compat.v1.test: *test
tensorflow.logging:
  ours.removed.tensorflow_helpers: _logger=LOGGER
tensorflow.pywrap_tensorflow:
  tf.train: NewCheckpointReader
