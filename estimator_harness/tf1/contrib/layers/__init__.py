"""What `tf.contrib.layers` had and `tf_slim` lacks."""
