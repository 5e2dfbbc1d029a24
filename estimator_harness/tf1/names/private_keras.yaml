# `tensorflow.python.keras` was `tf.keras` itself. Today it is a stale copy whose objects do not mix with those of Keras.
tensorflow.python.keras:
  tf.keras: "*"
  keras2.src: "*"
tensorflow.python.keras.activations: {}
tensorflow.python.keras.backend: {}
tensorflow.python.keras.callbacks: {}
tensorflow.python.keras.constraints: {}
tensorflow.python.keras.engine:
  tf.keras: Input Model
  tf.keras.layers: InputLayer InputSpec Layer
tensorflow.python.keras.engine.network: &networks
  tf.keras: Input Network=Model
  tf.keras.layers: InputLayer InputSpec Layer
  tf.keras.utils: get_source_inputs
tensorflow.python.keras.engine.topology: *networks
tensorflow.python.keras.initializers: {}
tensorflow.python.keras.layers: {}
tensorflow.python.keras.layers.advanced_activations: &layers
  tf.keras.layers: "*"
tensorflow.python.keras.layers.convolutional: *layers
tensorflow.python.keras.layers.convolutional_recurrent: *layers
tensorflow.python.keras.layers.core: *layers
tensorflow.python.keras.layers.cudnn_recurrent: *layers
tensorflow.python.keras.layers.embeddings: *layers
tensorflow.python.keras.layers.local: *layers
tensorflow.python.keras.layers.merge: *layers
tensorflow.python.keras.layers.noise: *layers
tensorflow.python.keras.layers.normalization: *layers
tensorflow.python.keras.layers.pooling: *layers
tensorflow.python.keras.layers.recurrent: *layers
tensorflow.python.keras.layers.wrappers: *layers
tensorflow.python.keras.losses: {}
tensorflow.python.keras.metrics: {}
tensorflow.python.keras.models:
  tf.keras: Input
tensorflow.python.keras.optimizer_v2:
  keras2.src.optimizers.legacy: "*"
tensorflow.python.keras.optimizer_v2.learning_rate_schedule:
  tf.keras.optimizers.schedules: "*"
tensorflow.python.keras.optimizers:
  tf.keras.optimizers.legacy: >-
    Adadelta Adagrad Adam Adamax Ftrl Nadam Optimizer RMSprop SGD adam=Adam rmsprop=RMSprop sgd=SGD
  keras2.src.optimizers.optimizer_v1: TFOptimizer
tensorflow.python.keras.preprocessing.sequence: {}
tensorflow.python.keras.regularizers: {}
tensorflow.python.keras.utils:
  keras2.src.saving.legacy.serialization: >-
    class_and_config_for_serialized_keras_object serialize_keras_class_and_config
tensorflow.python.keras.utils.generic_utils:
  tf.keras.utils: "*"
  keras2.src.utils.generic_utils: "*"
