"""The ways in which `tf.contrib.learn` gets its input: arrays, queues, and small data sets on the disk."""
