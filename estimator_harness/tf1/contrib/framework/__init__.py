"""What `tf.contrib.framework` had and neither TensorFlow nor `tf_slim` has."""
