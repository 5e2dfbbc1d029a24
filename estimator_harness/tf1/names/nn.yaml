tensorflow.contrib.nn:
  tf.nn: conv1d_transpose
  tensorflow.python.ops.nn_ops: nth_element
  ours.contrib.nn: alpha_dropout scaled_softplus
