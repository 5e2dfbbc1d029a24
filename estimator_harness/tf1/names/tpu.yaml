tensorflow.contrib.cluster_resolver:
  tf.distribute.cluster_resolver: >-
    ClusterResolver KubernetesClusterResolver SimpleClusterResolver SlurmClusterResolver TFConfigClusterResolver
    TPUClusterResolver UnionClusterResolver=UnionResolver
tensorflow.contrib.tpu:
  tf.estimator.tpu: InputPipelineConfig RunConfig TPUConfig TPUEstimator TPUEstimatorSpec
  tf.tpu: >-
    CrossShardOptimizer batch_parallel bfloat16_scope core cross_replica_sum initialize_system outside_compilation
    replicate rewrite shard shutdown_system
  tf.tpu.experimental: DeviceAssignment Topology
  # It wrote the same checkpoints from a thread.
  tf.train: AsyncCheckpointSaverHook=CheckpointSaverHook
  tensorflow.python.tpu.device_assignment: device_assignment
  tensorflow.python.tpu.ops.tpu_ops: >-
    infeed_dequeue infeed_dequeue_tuple infeed_enqueue infeed_enqueue_tuple outfeed_dequeue outfeed_dequeue_tuple
    outfeed_enqueue outfeed_enqueue_tuple
  tensorflow.python.tpu.tpu_feed: InfeedQueue
  tensorflow.python.tpu.training_loop: repeat while_loop
  tensorflow_estimator.python.estimator.tpu.tpu_estimator: export_estimator_savedmodel
tensorflow.contrib.tpu.python.ops.tpu_ops:
  tensorflow.python.tpu.ops.tpu_ops: "*"
tensorflow.contrib.tpu.python.tpu:
  tensorflow_estimator.python.estimator.tpu: "*"
  tensorflow.python.tpu: "*"
tensorflow.contrib.tpu.python.tpu.tpu:
  tensorflow.python.tpu.tpu_replication: "*"
  tensorflow.python.tpu.tpu: "*"
tensorflow.python.tpu.async_checkpoint:
  tf.train: AsyncCheckpointSaverHook=CheckpointSaverHook
tensorflow.python.tpu.tpu:
  tensorflow.python.tpu.tpu_replication: TPUReplicateContext outside_compilation
tensorflow.python.tpu.tpu_strategy_util:
  tf.tpu.experimental: initialize_tpu_system
