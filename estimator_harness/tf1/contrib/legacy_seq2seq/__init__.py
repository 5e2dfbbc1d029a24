"""`tf.contrib.legacy_seq2seq`. A sequence is a list with one tensor for each step, and every loop is unrolled."""
