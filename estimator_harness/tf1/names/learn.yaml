tensorflow.contrib.learn:
  tf.train: NanLossDuringTrainingError
  ours.contrib.learn.keys: ModeKeys PredictionKey ProblemType TaskType
  ours.contrib.learn.run_config: RunConfig
  ours.contrib.learn.estimator: Estimator NotFittedError SKCompat
  ours.contrib.learn.canned.estimators: >-
    DNNClassifier DNNLinearCombinedClassifier DNNLinearCombinedRegressor DNNRegressor LinearClassifier LinearRegressor
    infer_real_valued_columns_from_input infer_real_valued_columns_from_input_fn
  ours.contrib.learn.model_fn_ops: ModelFnOps
  ours.contrib.learn.metric_spec: MetricSpec
  ours.contrib.learn.experiments.experiment: Experiment
  ours.contrib.learn.experiments.export_strategies: ExportStrategy make_export_strategy
  ours.contrib.learn.signatures: InputFnOps build_parsing_serving_input_fn
  ours.contrib.learn.inputs.queues: >-
    read_batch_examples read_batch_features read_batch_record_features read_keyed_batch_examples
    read_keyed_batch_features
tensorflow.contrib.learn.python:
  ours.contrib.learn.keys: Environment
  ours.contrib.learn.estimator: GraphRewriteSpec
  ours.contrib.learn.signatures: build_default_serving_input_fn
  ours.contrib.learn.inputs.queues: numpy_input_fn pandas_input_fn queue_parsed_features
tensorflow.contrib.learn.python.learn.learn_runner:
  ours.contrib.learn.experiments.learn_runner: run
tensorflow.contrib.learn.python.learn.learn_runner_lib:
  ours.contrib.learn.experiments.learn_runner: run
tensorflow.contrib.learn.python.learn.run_config:
  ours.contrib.learn.run_config: Environment RunConfig TaskType _DEFAULT_UID_WHITE_LIST
tensorflow.contrib.learn.python.learn.estimators.run_config:
  ours.contrib.learn.run_config: _DEFAULT_UID_WHITE_LIST
tensorflow.contrib.learn.python.learn.monitors:
  ours.contrib.learn.monitors: >-
    BaseMonitor EveryN PrintTensor RunHookAdapterForMonitors ValidationMonitor replace_monitors_with_hooks
tensorflow.contrib.learn.python.learn.basic_session_run_hooks:
  tf.train: >-
    CheckpointSaverHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook StepCounterHook StopAtStepHook
    SummarySaverHook
tensorflow.contrib.learn.python.learn.session_run_hook:
  tf.train: SessionRunArgs SessionRunContext SessionRunHook SessionRunValues
tensorflow.contrib.learn.python.learn.monitored_session:
  tf.train: ChiefSessionCreator MonitoredSession Scaffold SessionCreator WorkerSessionCreator
tensorflow.contrib.learn.python.learn.utils.saved_model_export_utils:
  tensorflow_estimator.python.estimator.export.export_lib: get_timestamped_export_dir
  ours.contrib.learn.experiments.export_strategies: garbage_collect_exports get_most_recent_export
  ours.contrib.learn.signatures: >-
    DEFAULT_INPUT_ALTERNATIVE_KEY build_standardized_signature_def get_input_alternatives get_output_alternatives
tensorflow.contrib.learn.python.learn.preprocessing:
  ours.contrib.learn.text: ByteProcessor CategoricalVocabulary TOKENIZER_RE VocabularyProcessor tokenizer
tensorflow.contrib.learn.python.learn.preprocessing.text:
  ours.contrib.learn.text: TOKENIZER_RE
tensorflow.contrib.learn.python.learn.datasets:
  ours.contrib.learn.inputs.mnist: load_dataset
tensorflow.contrib.learn.python.learn.datasets.base:
  ours.contrib.learn.inputs.datasets: Dataset Datasets load_csv_with_header load_csv_without_header maybe_download
tensorflow.contrib.learn.python.learn.datasets.mnist:
  ours.contrib.learn.inputs.mnist: >-
    DEFAULT_SOURCE_URL DataSet dense_to_one_hot extract_images extract_labels load_mnist read_data_sets
tensorflow.examples.tutorials.mnist.input_data:
  ours.contrib.learn.inputs.mnist: read_data_sets
