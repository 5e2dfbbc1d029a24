tensorflow.contrib.framework:
  tf: >-
    TensorSpec argsort assert_same_float_dtype assert_scalar convert_to_tensor_or_sparse_tensor is_tensor sort
  tensorflow.python.framework.ops: prepend_name_scope strip_name_scope
  tensorflow.python.framework.smart_cond: smart_case smart_cond smart_constant_value
  tensorflow.python.framework.tensor_spec: BoundedTensorSpec
  tensorflow.python.ops.data_flow_ops: RecordInput
  tensorflow.python.ops.init_ops: >-
    convolutional_delta_orthogonal convolutional_orthogonal_1d convolutional_orthogonal_2d convolutional_orthogonal_3d
  tensorflow.python.training.checkpoint_ops: >-
    load_and_remap_matrix_initializer=_load_and_remap_matrix_initializer
    load_embedding_initializer=_load_embedding_initializer
  tensorflow.python.util.deprecation: deprecated deprecated_arg_values deprecated_args
  tf_slim.ops.arg_scope: add_arg_scope arg_scope arg_scoped_arguments current_arg_scope has_arg_scope
  tf_slim.ops.framework_ops: get_graph_from_inputs get_name_scope
  tf_slim.ops.variables: >-
    VariableDeviceChooser add_model_variable assert_global_step assert_or_get_global_step assign_from_checkpoint
    assign_from_checkpoint_fn assign_from_values assign_from_values_fn create_global_step filter_variables
    get_global_step get_local_variables get_model_variables get_or_create_global_step get_trainable_variables
    get_unique_variable get_variable_full_name get_variables get_variables_by_name get_variables_by_suffix
    get_variables_to_restore global_variable local_variable model_variable variable
  ours.contrib.framework: nest
  ours.contrib.framework.checkpoints: init_from_checkpoint list_variables load_checkpoint load_variable
  ours.contrib.framework.tensors: >-
    assert_scalar_int get_placeholders py_func reduce_sum_n remove_squeezable_dimensions with_same_shape with_shape
tensorflow.contrib.framework.python.framework:
  ours.contrib.framework: nest
tensorflow.contrib.framework.python.ops.arg_scope:
  tf_slim.ops.arg_scope: "*"
tensorflow.contrib.framework.python.ops.audio_ops:
  tensorflow.python.ops.gen_audio_ops: audio_spectrogram decode_wav encode_wav mfcc
