"""The image operations of `tf.contrib.image`, made of ordinary ops."""
