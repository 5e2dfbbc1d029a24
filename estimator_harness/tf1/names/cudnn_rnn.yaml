tensorflow.contrib.cudnn_rnn:
  ours.contrib.cudnn_rnn.cells: CudnnCompatibleGRUCell CudnnCompatibleLSTMCell
  ours.contrib.cudnn_rnn.layers: CudnnGRU CudnnLSTM CudnnRNNRelu CudnnRNNTanh
tensorflow.contrib.cudnn_rnn.python.layers.cudnn_rnn: &constants
  ours.contrib.cudnn_rnn.layers: >-
    CUDNN_GRU CUDNN_INPUT_AUTO_MODE CUDNN_INPUT_LINEAR_MODE CUDNN_INPUT_SKIP_MODE CUDNN_LSTM CUDNN_RNN_BIDIRECTION
    CUDNN_RNN_RELU CUDNN_RNN_TANH CUDNN_RNN_UNIDIRECTION
tensorflow.contrib.cudnn_rnn.python.ops.cudnn_rnn_ops: *constants
