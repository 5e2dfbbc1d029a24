"""`tf.contrib.cudnn_rnn` without cuDNN: the same arithmetic and checkpoint names, on any device."""
