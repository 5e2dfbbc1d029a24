tensorflow.contrib.estimator:
  tf.estimator: BaselineEstimator DNNEstimator DNNLinearCombinedEstimator LinearEstimator add_metrics
  tf.estimator.experimental: >-
    InMemoryEvaluatorHook build_raw_supervised_input_receiver_fn call_logit_fn dnn_logit_fn_builder
    linear_logit_fn_builder make_early_stopping_hook make_stop_at_checkpoint_step_hook stop_if_higher_hook
    stop_if_lower_hook stop_if_no_decrease_hook stop_if_no_increase_hook
  tensorflow_estimator.python.estimator.early_stopping: read_eval_metrics
  tensorflow_estimator.python.estimator.export.export: build_supervised_input_receiver_fn_from_input_fn
  tensorflow_estimator.python.estimator.canned.saved_model_estimator: SavedModelEstimator
  ours.contrib.estimator.extenders: >-
    clip_gradients_by_norm export_all_saved_models export_saved_model_for_mode forward_features
  ours.contrib.estimator.heads: >-
    binary_classification_head logistic_regression_head multi_class_head poisson_regression_head regression_head
  ours.contrib.estimator.multi_label: multi_label_head
  ours.contrib.estimator.multi_head: multi_head
  ours.contrib.estimator.replication: replicate_model_fn
  ours.contrib.estimator.tower_optimizer: TowerOptimizer
  ours.contrib.estimator.rnn: RNNClassifier RNNEstimator
tensorflow.contrib.estimator.python.estimator.early_stopping:
  tensorflow_estimator.python.estimator.early_stopping: "*"
tensorflow.contrib.estimator.python.estimator.hooks:
  tensorflow_estimator.python.estimator.hooks.hooks: "*"
tensorflow.contrib.estimator.python.estimator.saved_model_estimator:
  tensorflow_estimator.python.estimator.canned.saved_model_estimator: "*"
