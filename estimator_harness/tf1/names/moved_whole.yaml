# Small families of `tf.contrib` that were, by 1.15, other names for parts of TensorFlow itself.
tensorflow.contrib.autograph:
  tf.autograph: to_code to_graph
  tf.autograph.experimental: Feature do_not_convert
tensorflow.contrib.checkpoint:
  tf.train: CheckpointManager
  tensorflow.python.checkpoint.checkpoint: capture_dependencies object_metadata
  tensorflow.python.trackable.autotrackable: Checkpointable=AutoTrackable
  tensorflow.python.trackable.base: CheckpointableBase=Trackable
  tensorflow.python.trackable.data_structures: List Mapping NoDependency
tensorflow.contrib.compiler.jit:
  tf.xla.experimental: experimental_jit_scope=jit_scope
tensorflow.contrib.compiler.xla:
  tf.xla.experimental: compile
tensorflow.contrib.eager: &eager
  tf: >-
    GradientTape custom_gradient defun=function enable_eager_execution executing_eagerly function
    in_eager_mode=executing_eagerly make_template py_func=py_function
  tf.train: Checkpoint
  tensorflow.python.eager.backprop: >-
    gradients_function implicit_gradients=implicit_grad implicit_value_and_gradients=implicit_val_and_grad
    value_and_gradients_function=val_and_grad_function
  tensorflow.python.eager.context: DEVICE_PLACEMENT_EXPLICIT DEVICE_PLACEMENT_SILENT DEVICE_PLACEMENT_WARN num_gpus
  tensorflow.python.ops.resource_variable_ops: Variable=ResourceVariable
  tensorflow.python.ops.variable_scope: EagerVariableStore
tensorflow.contrib.eager.python.tfe: *eager
tensorflow.contrib.keras:
  tf.keras: "*"
tensorflow.contrib.keras.api.keras:
  tf.keras: "*"
tensorflow.contrib.keras.python.keras:
  like: tensorflow.python.keras
tensorflow.contrib.lite:
  tf.lite: "*"
tensorflow.contrib.nccl:
  tensorflow.python.ops.nccl_ops: all_max all_min all_prod all_sum broadcast reduce_sum
tensorflow.contrib.signal:
  tf.signal: >-
    frame hamming_window hann_window inverse_stft inverse_stft_window_fn linear_to_mel_weight_matrix
    mfccs_from_log_mel_spectrograms overlap_and_add stft
tensorflow.contrib.signal.python.ops:
  tensorflow.python.ops.signal: "*"
tensorflow.contrib.tfprof.model_analyzer:
  ours.contrib.tfprof: FLOAT_OPS_OPTIONS PRINT_ALL_TIMING_MEMORY TRAINABLE_VARS_PARAMS_STAT_OPTIONS print_model_analysis
tensorflow.contrib.tfprof.tfprof_logger:
  tf.profiler: write_op_log
tensorflow.contrib.util:
  tf: constant_value=get_static_value make_ndarray make_tensor_proto
  tensorflow.python.framework.meta_graph: stripped_op_list_for_graph
