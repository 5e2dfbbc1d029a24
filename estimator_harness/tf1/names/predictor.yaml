tensorflow.contrib.predictor:
  ours.contrib.predictor: >-
    from_contrib_estimator=ContribEstimatorPredictor from_estimator=CoreEstimatorPredictor
    from_saved_model=SavedModelPredictor
tensorflow.contrib.predictor.predictor:
  ours.contrib.predictor: Predictor
tensorflow.contrib.predictor.contrib_estimator_predictor:
  ours.contrib.predictor: ContribEstimatorPredictor
tensorflow.contrib.predictor.core_estimator_predictor:
  ours.contrib.predictor: CoreEstimatorPredictor
tensorflow.contrib.predictor.saved_model_predictor:
  ours.contrib.predictor: DEFAULT_TAGS SavedModelPredictor
  ours.contrib.saved_model: get_meta_graph_def
