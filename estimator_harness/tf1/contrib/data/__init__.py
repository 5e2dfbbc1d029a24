"""The parts of `tf.contrib.data` that `tf.data` no longer has."""
