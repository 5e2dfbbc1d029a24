tensorflow.contrib.layers:
  tf_slim.layers.layers: >-
    avg_pool2d avg_pool3d batch_norm bias_add conv1d conv2d conv2d_in_plane conv2d_transpose conv3d conv3d_transpose
    convolution dense_to_sparse dropout elu flatten fully_connected images_to_sequence layer_norm legacy_fully_connected
    legacy_linear legacy_relu linear max_pool2d max_pool3d maxout one_hot_encoding relu relu6 repeat
    separable_conv2d sequence_to_images softmax spatial_softmax stack unit_norm
  tf_slim.layers.initializers: variance_scaling_initializer xavier_initializer
  tf_slim.layers.normalization: group_norm instance_norm
  tf_slim.layers.optimizers: OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss
  tf_slim.layers.regularizers: apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer sum_regularizer
  tf_slim.layers.rev_block_lib: RevBlock recompute_grad rev_block
  tf_slim.layers.summaries: >-
    summarize_activation summarize_activations summarize_collection summarize_tensor summarize_tensors
  ours.contrib.layers.divisive_normalization: GDN gdn
  ours.contrib.layers.embeddings: bow_encoder embed_sequence embedding_lookup_unique safe_embedding_lookup_sparse
  ours.contrib.slim: scale_gradient
tensorflow.contrib.layers.python.layers.layers:
  tf_slim.layers.layers: "*"
tensorflow.contrib.layers.python.layers.normalization:
  tf_slim.layers.normalization: "*"
tensorflow.contrib.layers.python.layers.optimizers:
  tf_slim.layers.optimizers: "*"
tensorflow.contrib.layers.python.layers.summaries:
  tf_slim.layers.summaries: "*"
tensorflow.contrib.layers.python.layers.utils:
  tf_slim.layers.utils: "*"
tensorflow.contrib.layers.python.ops.sparse_ops:
  tf_slim.layers.sparse_ops: "*"
