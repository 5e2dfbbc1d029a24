tensorflow.contrib.rnn:
  tf.nn: static_bidirectional_rnn static_rnn static_state_saving_rnn
  tf.nn.rnn_cell: >-
    BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell LSTMStateTuple MultiRNNCell RNNCell
    ResidualWrapper
  keras2.src.layers.rnn.legacy_cells: LayerRNNCell
  tensorflow.python.ops.rnn: >-
    best_effort_input_batch_size=_best_effort_input_batch_size transpose_batch_time=_transpose_batch_time
  ours.contrib.rnn.block: GRUBlockCell GRUBlockCellV2 LSTMBlockCell
  ours.contrib.rnn.convolutional: Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell
  ours.contrib.rnn.fused: FusedRNNCell FusedRNNCellAdaptor LSTMBlockFusedCell LSTMBlockWrapper TimeReversedFusedRNN
  ours.contrib.rnn.gated: GLSTMCell IntersectionRNNCell NASCell PhasedLSTMCell UGRNNCell
  ours.contrib.rnn.independent: IndRNNCell IndyGRUCell IndyLSTMCell SRUCell
  ours.contrib.rnn.normalized: CoupledInputForgetGateLSTMCell LayerNormBasicLSTMCell
  ours.contrib.rnn.stacks: stack_bidirectional_dynamic_rnn stack_bidirectional_rnn
  ours.contrib.rnn.wrappers: >-
    AttentionCellWrapper CompiledWrapper EmbeddingWrapper HighwayWrapper InputProjectionWrapper OutputProjectionWrapper
tensorflow.contrib.rnn.python.ops.core_rnn_cell:
  tf.nn.rnn_cell: RNNCell
  ours.contrib.rnn.linear: _Linear=Linear _linear=linear
tensorflow.contrib.rnn.python.ops.rnn_cell:
  ours.contrib.rnn.normalized: LayerNormLSTMCell WeightNormLSTMCell
