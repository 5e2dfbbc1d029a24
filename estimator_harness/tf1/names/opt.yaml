tensorflow.contrib.opt:
  ours.contrib.opt.adam: AdaMaxOptimizer AdamGSOptimizer LazyAdamGSOptimizer LazyAdamOptimizer NadamOptimizer
  ours.contrib.opt.lars: LARSOptimizer
  ours.contrib.opt.signs: AddSignOptimizer PowerSignOptimizer
  ours.contrib.opt.weight_decay: >-
    AdamWOptimizer DecoupledWeightDecayExtension MomentumWOptimizer extend_with_decoupled_weight_decay
  ours.contrib.opt.with_scipy: ScipyOptimizerInterface
  ours.contrib.opt.wrappers: MovingAverageOptimizer MultitaskOptimizerWrapper clip_gradients_by_global_norm
