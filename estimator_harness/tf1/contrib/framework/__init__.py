"""The parts of `tf.contrib.framework` that neither TensorFlow nor `tf_slim` has."""
