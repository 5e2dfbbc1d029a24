tensorflow.contrib.mixed_precision:
  ours.contrib.mixed_precision: >-
    ExponentialUpdateLossScaleManager FixedLossScaleManager LossScaleManager LossScaleOptimizer
