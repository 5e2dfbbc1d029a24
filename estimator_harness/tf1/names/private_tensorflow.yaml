# Names in TensorFlow's private modules that have moved since 1.15.
tensorflow.python:
  tf: Session ConfigProto GraphDef
tensorflow.python.data:
  tf.data: "*"
  tensorflow.python.data: "*"
tensorflow.python.data.experimental:
  tensorflow.python.data.experimental: "*"
tensorflow.python.data.ops:
  tensorflow.python.data.ops: "*"
tensorflow.python.data.util:
  tensorflow.python.data.util: "*"
tensorflow.python.data.experimental.ops.distribute_options:
  tf.data.experimental: DistributeOptions
tensorflow.python.data.experimental.ops.optimization_options:
  tf.data.experimental: OptimizationOptions
tensorflow.python.data.experimental.ops.threading_options:
  tf.data.experimental: ThreadingOptions
tensorflow.python.data.ops.dataset_ops:
  tf.data: Dataset Options
tensorflow.python.data.util.nest:
  tensorflow.python.data.util.nest: is_sequence=is_nested
tensorflow.python.distribute.distribute_lib:
  tf.distribute: get_loss_reduction
tensorflow.python.distribute.distribution_strategy_context:
  tensorflow.python.distribute.distribute_lib: >-
    * get_distribution_strategy=get_strategy has_distribution_strategy=has_strategy
tensorflow.python.distribute.values:
  tensorflow.python.distribute.distribute_utils: is_distributed_variable regroup select_replica value_container
  tensorflow.python.distribute.ps_values: AggregatingVariable
  tensorflow.python.distribute.tpu_values: TPUMirroredVariable TPUSyncOnReadVariable
tensorflow.python.eager.function:
  tf: defun=function
tensorflow.python.eager.profiler:
  tensorflow.python.profiler.profiler_v2: start_profiler_server=start_server
tensorflow.python.eager.tape:
  tensorflow.python.eager.record: could_possibly_record record_operation stop_recording
tensorflow.python.feature_column.dense_features:
  tf.keras.layers: DenseFeatures
tensorflow.python.feature_column.feature_column_lib:
  tf.keras.layers: DenseFeatures
  tf.keras.experimental: SequenceFeatures
tensorflow.python.feature_column.feature_column_v2:
  tensorflow.python.feature_column.feature_column_v2_types: FeatureColumn
tensorflow.python.feature_column.sequence_feature_column:
  tf.keras.experimental: SequenceFeatures
tensorflow.python.framework.graph_util_impl:
  tf.graph_util: convert_variables_to_constants
tensorflow.python.framework.ops:
  tf: IndexedSlices Tensor convert_to_tensor_or_indexed_slices register_tensor_conversion_function
  tensorflow.python.framework.indexed_slices: >-
    IndexedSlicesValue convert_n_to_tensor_or_indexed_slices internal_convert_n_to_tensor_or_indexed_slices
    internal_convert_to_tensor_or_indexed_slices
  tensorflow.python.framework.stack: default_session
  tensorflow.python.framework.tensor_conversion: convert_to_tensor_v2
tensorflow.python.framework.tensor_shape:
  ours.removed.tensorflow_helpers: matrix=matrix_shape scalar=scalar_shape vector=vector_shape
tensorflow.python.framework.tensor_util:
  tensorflow.python.ops.shape_util: maybe_set_static_shape shape_tensor
tensorflow.python.layers.base:
  keras2.src.legacy_tf_layers.base: "*"
  tf.layers: InputSpec _Layer=Layer
tensorflow.python.layers.convolutional:
  keras2.src.legacy_tf_layers.convolutional: "*"
tensorflow.python.layers.core:
  keras2.src.legacy_tf_layers.core: "*"
tensorflow.python.layers.layers:
  tf.layers: "*"
tensorflow.python.layers.normalization:
  keras2.src.legacy_tf_layers.normalization: "*"
tensorflow.python.layers.pooling:
  keras2.src.legacy_tf_layers.pooling: "*"
tensorflow.python.ops.array_ops:
  tf: stack unstack
tensorflow.python.ops.control_flow_ops:
  tf: Assert case cond switch_case while_loop
tensorflow.python.ops.math_ops:
  tf.math: bessel_i0e bessel_i1e bincount
tensorflow.python.ops.nn:
  tf.nn: bidirectional_dynamic_rnn dynamic_rnn raw_rnn static_rnn static_state_saving_rnn
tensorflow.python.ops.nn_impl:
  tf.nn: compute_average_loss scale_regularization_loss
tensorflow.python.ops.random_ops:
  tf: random_crop
tensorflow.python.ops.resource_variable_ops:
  tensorflow.python.ops.ref_variable: _from_proto_fn _to_proto_fn
# The cells of `tf.nn.rnn_cell`, and not the stale copies that these two modules hold today.
tensorflow.python.ops.rnn_cell: &cells
  tf.nn.rnn_cell: "*"
  keras2.src.layers.rnn.legacy_cells: "*"
  tensorflow.python.ops.rnn_cell_impl: "*"
tensorflow.python.ops.rnn_cell_impl: *cells
tensorflow.python.ops.standard_ops:
  tf: Variable is_variable_initialized random_crop stack unstack
tensorflow.python.ops.variable_scope:
  tf: disable_resource_variables enable_resource_variables resource_variables_enabled variable=Variable
  tensorflow.python.ops.ref_variable: default_variable_creator
tensorflow.python.ops.variables:
  tf: VariableV1=Variable is_variable_initialized
  tensorflow.python.ops.ref_variable: RefVariable
tensorflow.python.pywrap_tensorflow:
  tf.train: NewCheckpointReader
tensorflow.python.training.checkpoint_management:
  tensorflow.python.checkpoint.checkpoint_management: "*"
tensorflow.python.training.distribute:
  tf.distribute: get_loss_reduction
  tensorflow.python.distribute.distribute_lib: "*"
tensorflow.python.training.distribution_strategy_context:
  tensorflow.python.distribute.distribute_lib: >-
    * get_distribution_strategy=get_strategy has_distribution_strategy=has_strategy
tensorflow.python.training.experimental.mixed_precision:
  tf.mixed_precision: disable_mixed_precision_graph_rewrite enable_mixed_precision_graph_rewrite
tensorflow.python.training.tracking.base:
  tensorflow.python.trackable.base: "*"
tensorflow.python.training.tracking.data_structures:
  tensorflow.python.trackable.data_structures: "*"
tensorflow.python.training.tracking.tracking:
  tensorflow.python.trackable.autotrackable: AutoTrackable
  tensorflow.python.trackable.resource: "*"
tensorflow.python.training.tracking.util:
  tensorflow.python.checkpoint.checkpoint: "*"
tensorflow.python.training.training:
  tf.train: "*"
  tensorflow.python.training.training: "*"
tensorflow.python.training.training_ops:
  tensorflow.python.ops.gen_training_ops: "*"
tensorflow.python.util.nest:
  tensorflow.python.util.nest: is_sequence=is_nested is_sequence_or_composite=is_nested_or_composite
tensorflow.tools.graph_transforms:
  nobody: TransformGraph
# In 1.15 the code lay in this package, so editors completed imports with its name.
tensorflow_core.python:
  like: tensorflow.python
