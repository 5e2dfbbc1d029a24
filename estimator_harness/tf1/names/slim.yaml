# Most names of `slim` are those of `layers` and `framework`, and need no entry here.
tensorflow.contrib.slim:
  tf_slim: >-
    OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES adaptive_clipping_fn arg_scope_func_key bucketize pool summarize_biases
    summarize_variables summarize_weights
  # It also exported the modules that its parts import.
  tensorflow.python.framework: dtypes ops
  tensorflow.python.ops: array_ops init_ops math_ops nn nn_ops variable_scope variables
tensorflow.contrib.slim.python.slim.evaluation:
  tf_slim.evaluation: evaluate_once evaluation_loop
tensorflow.contrib.slim.python.slim.nets.inception:
  tf_slim.nets.inception: >-
    inception_v1 inception_v1_arg_scope inception_v1_base inception_v2 inception_v2_arg_scope inception_v2_base
    inception_v3_arg_scope inception_v3_base
  ours.contrib.slim: inception_v3
tensorflow.contrib.slim.python.slim.nets.inception_v3:
  tf_slim.nets.inception_v3: "*"
  ours.contrib.slim: inception_v3
tensorflow.contrib.slim.python.slim.data.data_decoder:
  tf_slim.data.data_decoder: "*"
tensorflow.contrib.slim.python.slim.data.data_provider:
  tf_slim.data.data_provider: "*"
tensorflow.contrib.slim.python.slim.data.dataset:
  tf_slim.data.dataset: "*"
tensorflow.contrib.slim.python.slim.data.dataset_data_provider:
  tf_slim.data.dataset_data_provider: "*"
tensorflow.contrib.slim.python.slim.data.parallel_reader:
  tf_slim.data.parallel_reader: "*"
tensorflow.contrib.slim.python.slim.data.prefetch_queue:
  tf_slim.data.prefetch_queue: "*"
tensorflow.contrib.slim.python.slim.data.tfexample_decoder:
  tf_slim.data.tfexample_decoder: "*"
tensorflow.contrib.slim.python.slim.learning:
  tf_slim.learning: "*"
tensorflow.contrib.slim.python.slim.model_analyzer:
  tf_slim.model_analyzer: "*"
tensorflow.contrib.slim.python.slim.nets.alexnet:
  tf_slim.nets.alexnet: "*"
tensorflow.contrib.slim.python.slim.nets.inception_v1:
  tf_slim.nets.inception_v1: "*"
tensorflow.contrib.slim.python.slim.nets.inception_v2:
  tf_slim.nets.inception_v2: "*"
tensorflow.contrib.slim.python.slim.nets.overfeat:
  tf_slim.nets.overfeat: "*"
tensorflow.contrib.slim.python.slim.nets.resnet_utils:
  tf_slim.nets.resnet_utils: "*"
tensorflow.contrib.slim.python.slim.nets.resnet_v1:
  tf_slim.nets.resnet_v1: "*"
tensorflow.contrib.slim.python.slim.nets.resnet_v2:
  tf_slim.nets.resnet_v2: "*"
tensorflow.contrib.slim.python.slim.nets.vgg:
  tf_slim.nets.vgg: "*"
tensorflow.contrib.slim.python.slim.queues:
  tf_slim.queues: "*"
tensorflow.contrib.slim.python.slim.summaries:
  tf_slim.summaries: "*"
