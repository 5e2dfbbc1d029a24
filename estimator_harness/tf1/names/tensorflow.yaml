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
tensorflow.pywrap_tensorflow:
  tf.train: NewCheckpointReader
