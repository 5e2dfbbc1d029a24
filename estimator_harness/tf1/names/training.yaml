tensorflow.contrib.training:
  tf.train: checkpoints_iterator
  tf_slim.training.evaluation: >-
    StopAfterNEvalsHook SummaryAtEndHook evaluate_once evaluate_repeatedly get_or_create_eval_step
    wait_for_new_checkpoint
  tf_slim.training.training: >-
    add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn create_train_op multiply_gradients train
  ours.contrib.training.buckets: bucket bucket_by_sequence_length
  ours.contrib.training.hparams: HParams parse_values
  ours.contrib.training.placement: GreedyLoadBalancingStrategy RandomStrategy byte_size_load_fn
