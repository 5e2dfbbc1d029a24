tensorflow.contrib.distribute:
  tf.distribute: >-
    CrossDeviceOps DistributionStrategy=Strategy OneDeviceStrategy ReplicaContext get_distribution_strategy=get_strategy
    get_loss_reduction get_replica_context has_distribution_strategy=has_strategy in_cross_replica_context
  # These are refused by name when they are used.
  tf.distribute.experimental: ParameterServerStrategy TPUStrategy
  tf.tpu.experimental: initialize_tpu_system
  tensorflow.python.distribute.distribute_lib: get_cross_replica_context require_replica_context
  ours.contrib.distribute: >-
    AllReduceCrossDeviceOps AllReduceCrossTowerOps=AllReduceCrossDeviceOps CollectiveAllReduceStrategy
    DistributeConfig MirroredStrategy
