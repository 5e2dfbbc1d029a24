# The public API of TensorFlow 1.15.
tensorflow:
  tf: "*"
  tensorflow: "*"
tensorflow.compat:
  tensorflow.compat: "*"
tensorflow.python:
  tensorflow.python: "*"
