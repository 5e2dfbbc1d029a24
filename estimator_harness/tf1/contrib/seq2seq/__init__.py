"""`tf.contrib.seq2seq`. Old code subclasses all of it, so private attributes have the names that they had there."""
