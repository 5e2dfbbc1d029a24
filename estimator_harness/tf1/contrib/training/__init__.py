"""The parts of `tf.contrib.training` that neither TensorFlow nor `tf_slim` has."""
