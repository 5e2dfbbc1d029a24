"""The parts of `tf.contrib.layers` that `tf_slim` lacks."""
