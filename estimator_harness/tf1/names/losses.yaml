tensorflow.contrib.losses:
  tf_slim.losses.loss_ops: >-
    absolute_difference add_loss compute_weighted_loss cosine_distance get_losses get_regularization_losses
    get_total_loss hinge_loss log_loss mean_pairwise_squared_error mean_squared_error sigmoid_cross_entropy
    softmax_cross_entropy sparse_softmax_cross_entropy
tensorflow.contrib.losses.metric_learning:
  tf_slim.losses.metric_learning: >-
    contrastive_loss lifted_struct_loss npairs_loss npairs_loss_multilabel triplet_semihard_loss
tensorflow.contrib.losses.python.metric_learning.metric_loss_ops:
  tf_slim.losses.metric_learning: masked_maximum masked_minimum pairwise_distance
