"""Our implementations of the parts of `tf.contrib` that neither TensorFlow nor `tf_slim` still has."""
