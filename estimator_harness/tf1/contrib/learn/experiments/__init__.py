"""The `Experiment` class of `tf.contrib.learn`, with its runner and its export strategies."""
