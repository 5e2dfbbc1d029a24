"""The distributions of `tf.contrib.distributions` that TensorFlow no longer has."""
