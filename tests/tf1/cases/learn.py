import gzip
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf
from figures import numbers, raised, started_session
from tensorflow.contrib import learn
from tensorflow.contrib.learn.python import learn as deep
from tensorflow.contrib.learn.python.learn import learn_runner, run_config
from tensorflow.contrib.learn.python.learn.datasets import base, mnist
from tensorflow.contrib.learn.python.learn.utils import input_fn_utils, saved_model_export_utils
from tensorflow.contrib.predictor import contrib_estimator_predictor, saved_model_predictor

_FOLDER = tempfile.TemporaryDirectory()
_X, _Y = numbers("x", [7, 2]), numbers("y", [7])
_SETTINGS = (
    "environment is_chief keep_checkpoint_max master model_dir num_ps_replicas num_worker_replicas "
    "save_checkpoints_secs save_checkpoints_steps save_summary_steps task_id task_type tf_random_seed"
)


def _subfolders(model_dir):
    """Leaves out the folders in which `run` keeps the script's code and its journal."""
    ours = ("stored_code", "journal")
    return sorted(each.name for each in Path(model_dir).iterdir() if each.is_dir() and each.name not in ours)


def _folder():
    return tempfile.mkdtemp(dir=_FOLDER.name)


def _input_fn():
    return {"x": tf.constant(_X)}, tf.constant(_Y)


def _line(features, labels, mode):
    x = features["x"] if isinstance(features, dict) else features
    scores = tf.reduce_sum(x * tf.get_variable("slope", initializer=[0.5, -1.0]), 1, name="scores")
    if labels is None:
        return {"scores": scores}, None, None
    loss = tf.losses.mean_squared_error(labels, scores)
    return {"scores": scores}, loss, tf.train.GradientDescentOptimizer(0.3).minimize(loss, tf.train.get_global_step())


def _line_with_outputs(features, labels, mode, params):
    predictions, loss, train_op = _line(features, labels, mode)
    outputs = {
        "line": (learn.ProblemType.LINEAR_REGRESSION, {learn.PredictionKey.SCORES: predictions["scores"]}),
        "raw": (learn.ProblemType.UNSPECIFIED, predictions),
    }
    metrics = None
    if mode == learn.ModeKeys.EVAL:
        metrics = {"loss": tf.metrics.mean(loss * params["scale"]), "plain": tf.constant(2.0)}
    return learn.ModelFnOps(mode, predictions, loss, train_op, metrics, outputs)


def _core_line(features, labels, mode):
    return learn.ModelFnOps(mode, *_line(features, labels, mode)).estimator_spec()


class _Evaluations(tf.train.SessionRunHook):
    def __init__(self):
        self.steps = []

    def end(self, session):
        self.steps.append(int(session.run(tf.train.get_global_step())))


def run_configs():
    def settings(tf_config, **named):
        with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(tf_config)):
            config = learn.RunConfig(**named)
        return str([getattr(config, name) for name in _SETTINGS.split()])

    cloud = {"environment": run_config.Environment.CLOUD, "task": {"type": learn.TaskType.MASTER}, "model_dir": "m"}
    config = learn.RunConfig(num_cores=3, gpu_memory_fraction=0.5)
    return {
        "default": settings({}),
        "by steps": settings({}, save_checkpoints_steps=4, model_dir="here", tf_random_seed=1),
        "never": settings({}, save_checkpoints_secs=None),
        "cloud": settings(dict(cloud, cluster={"master": ["localhost:1"]})),
        "local master": settings({"task": {"type": "master", "index": 0}}),
        "two folders": raised(settings, cloud, model_dir="other"),
        "server": [config.tf_config.intra_op_parallelism_threads, str(config.tf_config.gpu_options).strip()],
        "same uid": config.uid() == config.replace(tf_random_seed=7).uid(),
        "other uid": config.uid() != config.replace(model_dir="m").uid(),
        "free": sorted(run_config._DEFAULT_UID_WHITE_LIST),
    }


def estimator_with_input_fn():
    estimator = learn.Estimator(_line_with_outputs, _folder(), params={"scale": 10.0})
    found = {"untrained": raised(estimator.evaluate, input_fn=_input_fn) == learn.NotFittedError.__name__}
    estimator.fit(input_fn=_input_fn, steps=3).fit(input_fn=_input_fn, max_steps=2)
    metrics = {
        "named": learn.MetricSpec(tf.metrics.mean_absolute_error, "scores"),
        "no labels": learn.MetricSpec(tf.metrics.mean),
        "labels first": learn.MetricSpec(lambda target, guess: tf.metrics.mean(target - guess)),
        "labels last": learn.MetricSpec(lambda guess, label: tf.metrics.mean(label - guess)),
    }
    bare = {("bare", "scores"): lambda guess, truth: tf.metrics.mean(truth - 2 * guess)}
    raw = input_fn_utils.build_default_serving_input_fn({"x": tf.placeholder(tf.float32, [1, 2])})
    parsing = learn.build_parsing_serving_input_fn({"x": tf.FixedLenFeature([2], tf.float32)})
    specs = [deep.GraphRewriteSpec(["serve"], [])]
    export = estimator.export_savedmodel(_folder(), parsing, "line", graph_rewrite_specs=specs).decode()
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([1, 2])
    signatures = saved_model_predictor.get_meta_graph_def(export, "serve").signature_def
    live = tf.contrib.predictor.from_contrib_estimator(estimator, raw, output_alternative_key="raw")
    return dict(
        found,
        variables={name: estimator.get_variable_value(name) for name in estimator.get_variable_names()},
        evaluation=estimator.evaluate(input_fn=_input_fn, steps=2, metrics=metrics),
        bare=estimator.evaluate(input_fn=_input_fn, steps=1, metrics=bare),
        predictions=[float(each["scores"]) for each in estimator.predict(input_fn=_input_fn)],
        signatures={key: [each.method_name, *each.inputs, *each.outputs] for key, each in signatures.items()},
        served=tf.contrib.predictor.from_saved_model(export)({"inputs": [example.SerializeToString()]}),
        live=[live({"x": _X}), isinstance(live, contrib_estimator_predictor.ContribEstimatorPredictor)],
    )


def estimator_with_arrays():
    class Watcher(learn.monitors.EveryN):
        seen = ()

        def every_n_step_begin(self, step):
            return ["scores"]

        def every_n_step_end(self, step, outputs):
            self.seen += (f"{step}: {len(outputs['scores'])}",)

    watcher, estimator = Watcher(3), learn.Estimator(_line, _folder())
    wrapped = learn.SKCompat(estimator).fit(
        _X, _Y[:, None], 3, 7, monitors=[watcher, learn.monitors.PrintTensor(["scores"])]
    )
    hooks = learn.monitors.replace_monitors_with_hooks([learn.monitors.BaseMonitor()], estimator)
    return {
        "first": watcher.seen[0],
        "adapted": [isinstance(hook, learn.monitors.RunHookAdapterForMonitors) for hook in hooks],
        "score": wrapped.score(_X, _Y, 4),
        "all": wrapped.predict(_X, 4),
        "each": [float(each["scores"]) for each in estimator.predict(_X, batch_size=5)],
    }


def early_stopping():
    monitor = learn.monitors.ValidationMonitor(
        _X, -_Y, every_n_steps=1, early_stopping_rounds=0, check_interval_secs=None
    )
    estimator = learn.Estimator(_line, _folder()).fit(_X, _Y, steps=9, monitors=[monitor])
    stopped = [monitor.early_stopped, int(monitor.best_step), int(estimator.get_variable_value("global_step"))]
    return {"stopped": stopped, "best": monitor.best_metrics}


def experiment_of_a_core_estimator():
    evaluations = _Evaluations()
    receiver_fn = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.placeholder(tf.float32, [1, 2])})

    def experiment_fn(config, hparams):
        return learn.Experiment(
            tf.estimator.Estimator(_core_line, config=config),
            _input_fn,
            _input_fn,
            train_steps=hparams.steps,
            eval_steps=1,
            eval_hooks=[evaluations],
            export_strategies=learn.make_export_strategy(receiver_fn, exports_to_keep=1),
        )

    config, hparams = learn.RunConfig(model_dir=_folder()), tf.contrib.training.HParams(steps=5)
    Path(config.model_dir, "export", "Servo", "1500000000").mkdir(parents=True)
    result, [export] = learn.learn_runner.run(experiment_fn, run_config=config, hparams=hparams)
    exports = str(Path(export.decode()).parent)
    return {
        "result": result,
        "evaluated at": evaluations.steps,
        "folders": _subfolders(config.model_dir),
        "exports": len(tf.gfile.ListDirectory(exports)),
        "newest": saved_model_export_utils.get_most_recent_export(exports).path == export.decode(),
        "no schedule": raised(learn_runner.run, experiment_fn, None, "nothing", config, hparams),
        "other config": raised(
            learn_runner.run, lambda *_: experiment_fn(learn.RunConfig(model_dir=_folder()), hparams), run_config=config
        ),
    }


def experiment_schedules():
    exported, evaluations = [], _Evaluations()

    def export_fn(estimator, folder, checkpoint_path, eval_result):
        checkpoint = checkpoint_path and Path(checkpoint_path).name
        exported.append(f"{Path(folder.decode()).name} {checkpoint} {eval_result['global_step']}")

    def experiment(output_dir, **named):
        strategy = learn.ExportStrategy("noted", export_fn)
        estimator = learn.Estimator(_line, output_dir)
        return learn.Experiment(
            estimator, _input_fn, _input_fn, None, 4, 1, None, [evaluations], export_strategies=[strategy], **named
        )

    folder = _folder()
    learn_runner.run(experiment, folder, "test")
    result, _ = experiment(folder, train_steps_per_iteration=2).continuous_train_and_eval()
    experiment(folder).continuous_eval(0, 0)
    experiment(_folder(), checkpoint_and_export=True).train_and_evaluate()
    return {
        "result": result,
        "evaluated at": evaluations.steps,
        "exported": exported,
        "folders": _subfolders(folder),
    }


def _one_step(estimator, labels, mode="train"):
    """Returns what a step makes of the variables, under the names that they have in a checkpoint."""
    words = tf.SparseTensor([[0, 0], [1, 0], [2, 0]], ["a", "b", "a"], [3, 1])
    features = {"x": tf.constant(_X[:3]), "word": words, "weight": tf.constant([1.0, 0.5, 2.0])}
    tf.train.create_global_step()
    model = estimator.model_fn(features, tf.constant(labels), mode, estimator.config)
    saved = {getattr(each._save_slice_info, "full_name", each.op.name): each for each in tf.global_variables()}
    metrics = model.eval_metric_ops if mode == "eval" else {}
    with started_session() as session:
        session.run(model.train_op or [update for _, update in metrics.values()])
        after = session.run([saved, {name: value for name, (value, _) in metrics.items()}])
    for unsaved in (tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.SUMMARIES):
        tf.get_default_graph().clear_collection(unsaved)
    return {"loss": model.loss, "predictions": model.predictions, "after": after}


def _columns():
    word = tf.contrib.layers.sparse_column_with_keys("word", ["a", "b"])
    return tf.contrib.layers.real_valued_column("x", 2), word, tf.contrib.layers.embedding_column(word, 2)


def dnn_classifier():
    x, _, embedded = _columns()
    estimator = learn.DNNClassifier([2], [x, embedded], _folder(), 3, "weight", gradient_clip_norm=0.1)
    return _one_step(estimator, [[0], [2], [1]])


def dnn_regressor():
    columns = [tf.feature_column.numeric_column("x", 2)]
    return _one_step(learn.DNNRegressor([2], columns, _folder(), optimizer="Adam", activation_fn="tanh"), _Y[:3])


def linear_classifier():
    return _one_step(learn.LinearClassifier(_columns()[:2], _folder()), [0, 1, 1])


def linear_classifier_evaluates():
    return _one_step(learn.LinearClassifier(_columns()[:2], _folder(), 2, "weight"), [[0], [1], [1]], "eval")


def linear_regressor():
    columns = [tf.feature_column.numeric_column("x", 2)]
    return _one_step(learn.LinearRegressor(columns, _folder(), None, "Adagrad", 0.1, label_dimension=2), _X[3:6])


def combined_classifier():
    x, word, embedded = _columns()
    parts = {"linear_feature_columns": [x, word], "dnn_feature_columns": [embedded], "dnn_hidden_units": [2]}
    return _one_step(learn.DNNLinearCombinedClassifier(_folder(), **parts), [0, 1, 1])


def combined_regressor():
    x, word, _ = _columns()
    parts = {"linear_feature_columns": [word], "dnn_feature_columns": [x], "dnn_hidden_units": [2]}
    return _one_step(learn.DNNLinearCombinedRegressor(_folder(), fix_global_step_increment_bug=True, **parts), _Y[:3])


def canned_from_start_to_end():
    def input_fn():
        return tf.constant(_X), tf.constant(list("abcabca"))

    columns = learn.infer_real_valued_columns_from_input(_X)
    estimator = learn.LinearClassifier(columns, _folder(), 3, label_keys=list("abc")).fit(input_fn=input_fn, steps=3)
    serving = learn.build_parsing_serving_input_fn({"": tf.FixedLenFeature([2], tf.float32, [1.0, 2.0])})
    export = estimator.export_savedmodel(_folder(), serving).decode()
    return {
        "columns": [each.name for each in learn.infer_real_valued_columns_from_input_fn(_input_fn)],
        "names": estimator.get_variable_names(),
        "evaluation": estimator.evaluate(input_fn=input_fn, steps=1),
        "classes": np.array(list(estimator.predict(_X))),
        "probabilities": estimator.predict_proba(_X, as_iterable=False),
        "signatures": sorted(saved_model_predictor.get_meta_graph_def(export, "serve").signature_def),
        "served": tf.contrib.predictor.from_saved_model(export)({"inputs": [b""]}),
    }


def signature_parts():
    inputs = learn.InputFnOps({"x": tf.constant([1.0])}, None, {"in": tf.placeholder(tf.string, [None])})
    alternatives, _ = saved_model_export_utils.get_input_alternatives(inputs)
    fed = alternatives[saved_model_export_utils.DEFAULT_INPUT_ALTERNATIVE_KEY]
    outputs, key = saved_model_export_utils.get_output_alternatives(learn.ModelFnOps("infer", tf.constant([[1.0]])))
    found = {"key": key}
    for kind in range(4):
        signature = saved_model_export_utils.build_standardized_signature_def(fed, outputs[key][1], kind)
        found[str(kind)] = [signature.method_name, *signature.inputs, *signature.outputs]
    saved_model_export_utils.garbage_collect_exports(_folder(), 1)
    return found


def queues():
    path = f"{_folder()}/records"
    with tf.python_io.TFRecordWriter(path) as writer:
        for number in range(5):
            example = tf.train.Example()
            example.features.feature["x"].int64_list.value.append(number)
            example.features.feature["some"].int64_list.value.extend(range(number))
            writer.write(example.SerializeToString())
    features = {"x": tf.FixedLenFeature([], tf.int64), "some": tf.VarLenFeature(tf.int64)}
    records = tf.TFRecordReader
    with tf.Graph().as_default():
        batches = {
            "features": learn.read_batch_features(path, 3, features, records, False, 1, num_enqueue_threads=1),
            "keyed": learn.read_keyed_batch_features([path], 9, features, records, False, 1, num_enqueue_threads=1)[1],
            "shuffled": tf.sort(learn.read_batch_record_features(path, 5, features, num_epochs=1)["x"]),
            "raw": tf.strings.length(learn.read_batch_examples(path, 2, records, False, queue_capacity=4)),
            "parsed": learn.read_keyed_batch_examples(
                path, 2, records, False, 1, parse_fn=lambda record: tf.parse_single_example(record, features)
            )[1],
            "queued": learn.io.queue_parsed_features({"x": tf.constant([1])}, feature_queue_capacity=1)[1],
            "numpy": learn.io.numpy_input_fn({"x": _Y}, batch_size=2, shuffle=False)(),
        }
        names = [each.op.name for each in tf.local_variables()]
        with tf.train.MonitoredSession() as session:
            values = session.run(batches)
    return {"values": values, "local variables": names, "pandas": callable(learn.io.pandas_input_fn)}


def _by_spaces(texts):
    return (text.split(" ") for text in texts)


def vocabularies():
    texts, path = ["the cat's HTMLParser saw the well-fed dog", "a dog, the CamelCase dog", "saw"], f"{_folder()}/v"
    preprocessing, found = learn.preprocessing, {}
    for name, options in {"all": {}, "common": {"min_frequency": 1}, "own": {"tokenizer_fn": _by_spaces}}.items():
        processor = preprocessing.VocabularyProcessor(6, **options)
        ids = np.array(list(processor.fit_transform(texts)))
        processor.save(path)
        again = preprocessing.VocabularyProcessor.restore(path)
        found[name] = [ids, list(again.reverse(again.transform(["dog, saw it"]))), list(again.vocabulary_._mapping)]
    vocabulary = preprocessing.CategoricalVocabulary("?")
    for word, count in {"a": 9, "c": 2, "b": 2, "d": 1}.items():
        vocabulary.add(word, count)
    vocabulary.trim(1, 9)
    octets = preprocessing.ByteProcessor(3)
    rows = list(octets.fit_transform(["abcd", "é", "abé"]))
    return dict(
        found,
        trimmed=[vocabulary.reverse(index) for index in range(len(vocabulary))],
        tokens=[next(preprocessing.tokenizer(texts)), preprocessing.TOKENIZER_RE.findall(texts[1])],
        octets=[np.array(rows), list(octets.reverse(rows))],
    )


def local_data_sets():
    folder, start = Path(_folder(), "MNIST-data"), Path.cwd()
    folder.mkdir()
    (folder / "table.csv").write_text("2,2,0\n1.5,2,1\n3,4,0\n")
    pixels = np.arange(20, dtype="uint8").reshape(5, 2, 2)
    for part in ("train", "t10k"):
        for name, array in {"images-idx3": pixels, "labels-idx1": pixels[:, 0, 0] // 2}.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    sets = mnist.read_data_sets(str(folder), one_hot=True, validation_size=2, seed=3)
    table = base.maybe_download("table.csv", str(folder), mnist.DEFAULT_SOURCE_URL)
    with (folder / "t10k-images-idx3-ubyte.gz").open("rb") as file:
        images = mnist.extract_images(file)
    with (folder / "t10k-images-idx3-ubyte.gz").open("rb") as file:
        not_labels = raised(mnist.extract_labels, file)
    raw = mnist.DataSet(images, mnist.dense_to_one_hot(np.arange(5) % 2, 2), dtype=tf.uint8, reshape=False, seed=1)
    os.chdir(folder.parent)
    too_few = [raised(mnist.load_mnist), raised(learn.datasets.load_dataset, "mnist")]
    os.chdir(start)
    return {
        "batches": [sets.train.next_batch(2) for _ in range(3)],
        "counts": [sets.train.epochs_completed, sets.validation.num_examples, isinstance(sets, base.Datasets)],
        "raw": raw.next_batch(2, shuffle=False),
        "not labels": not_labels,
        "too few": too_few,
        "with header": base.Dataset(*base.load_csv_with_header(table, np.int64, np.float32)),
        "without": base.load_csv_without_header(table, np.float32, np.float32, 0),
    }
