"""The feature columns of `tf.contrib.layers` and `tf.contrib.feature_column`."""
