"""The parts of `tf.contrib.estimator` that `tf.estimator` never took over."""
