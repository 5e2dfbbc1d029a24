"""`contrib.estimator`, `contrib.predictor` and `contrib.saved_model`."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from figures import given, numbers, raised, started_session
from tensorflow.contrib import estimator as contrib
from tensorflow.contrib import predictor
from tensorflow.contrib.predictor import core_estimator_predictor, saved_model_predictor
from tensorflow.contrib.predictor.predictor import Predictor
from tensorflow.contrib.saved_model.python.saved_model import reader
from tensorflow.python.feature_column import feature_column as columns

_FOLDER = tempfile.TemporaryDirectory()
_TRAIN, _EVAL, _PREDICT = "train", "eval", "infer"


def _measured(specs):
    """Returns the metrics after two batches, and leaves their counters out of the figures."""
    metrics = {name: spec.eval_metric_ops for name, spec in specs.items()}
    with started_session() as session:
        for _ in range(2):
            session.run({name: [update for _, update in each.values()] for name, each in metrics.items()})
        found = session.run({name: {key: pair[0] for key, pair in each.items()} for name, each in metrics.items()})
    tf.get_default_graph().clear_collection(tf.GraphKeys.LOCAL_VARIABLES)
    return found


def _after_a_step(train_op):
    with started_session() as session:
        session.run(train_op)
        return session.run({each.op.name: each for each in tf.global_variables()})


def _of_heads(**heads):
    features, found, evaluations = {"weight": [[1.0], [0.5], [2.0]]}, {}, {}
    for name, (head, labels) in heads.items():
        logits = given(name, [3, head.logits_dimension])
        training = head.create_estimator_spec(features, _TRAIN, logits, labels, train_op_fn=tf.identity)
        serving = head.create_estimator_spec(features, _PREDICT, logits)
        evaluations[name] = head.create_estimator_spec(features, _EVAL, logits, labels)
        found[name] = [training.loss, serving.predictions, sorted(serving.export_outputs)]
    return dict(found, metrics=_measured(evaluations))


def single_heads():
    return _of_heads(
        classes=(contrib.multi_class_head(3, "weight"), [[0], [2], [1]]),
        binary=(contrib.binary_classification_head(label_vocabulary=["n", "y"]), [["y"], ["n"], ["y"]]),
        regression=(contrib.regression_head(label_dimension=2), numbers("targets", [3, 2])),
        poisson=(contrib.poisson_regression_head(), [[0.0], [3.0], [1.0]]),
        logistic=(contrib.logistic_regression_head("weight"), [[0.2], [1.0], [0.0]]),
    )


def combined_heads():
    words = tf.SparseTensor([[0, 0], [0, 1], [2, 0]], ["b", "a", "b"], [3, 2])
    ids = tf.SparseTensor([[0, 0], [1, 0]], np.array([1, 0], "int64"), [3, 1])
    tags = contrib.multi_label_head(2, "weight", [0.4], ["a", "b"], "weighted_sum", None, ["b"], "tags")
    both = contrib.multi_head(
        [contrib.regression_head(name="size"), contrib.multi_label_head(2, name="kind")], [2, 0.5]
    )
    labels = {"size": numbers("sizes", [3, 1]), "kind": tf.constant([[1, 0], [1, 1], [0, 0]])}
    found = _of_heads(tags=(tags, words), ids=(contrib.multi_label_head(2), ids), both=(both, labels))
    return dict(found, loss=both.create_loss({}, _TRAIN, given("logits", [3, 3]), labels)[:3])


def _tower_model(features, labels, mode, params):
    rows = tf.nn.embedding_lookup(tf.get_variable("table", [3, 2]), features["ids"])
    scores = tf.layers.dense(rows + features["x"], 1, name="top")
    if mode == _PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"scores": scores})
    loss = tf.losses.mean_squared_error(labels, scores)
    optimizer = contrib.TowerOptimizer(contrib.clip_gradients_by_norm(tf.train.AdamOptimizer(params["rate"]), 0.1))
    train_op = optimizer.minimize(loss, tf.train.get_or_create_global_step()) if mode == _TRAIN else None
    metrics = {"error": tf.metrics.mean_absolute_error(labels, scores)} if mode == _EVAL else {}
    return tf.estimator.EstimatorSpec(mode, {"scores": scores}, loss, train_op, metrics)


def _towers(mode, count, *reduction):
    model_fn = contrib.replicate_model_fn(_tower_model, *reduction, devices=["/cpu:0"] * count or None)
    features = {"ids": tf.constant([0, 2, 2, 1]), "x": given("x", [4, 2])}
    return model_fn(features, None if mode == _PREDICT else given("y", [4, 1]), mode, {"rate": 0.1})


def one_tower():
    spec = _towers(_TRAIN, 0)
    return {"loss": spec.loss, "after": _after_a_step(spec.train_op)}


def two_towers():
    spec = _towers(_TRAIN, 2)
    return {"loss": spec.loss, "after": _after_a_step(spec.train_op)}


def two_towers_evaluate():
    spec = _towers(_EVAL, 2, tf.losses.Reduction.SUM)
    return {"loss": spec.loss, "metrics": _measured({"towers": spec})}


def two_towers_predict():
    spec = _towers(_PREDICT, 2)
    return {"predictions": spec.predictions, "served": spec.export_outputs["serving_default"].outputs}


def _trained_once(estimator, features, labels):
    tf.train.create_global_step()
    spec = estimator.model_fn(features, labels, _TRAIN, estimator.config)
    return {"loss": spec.loss, "after": _after_a_step(spec.train_op)}


def _sequences():
    """Returns features, and a column of the kind that `contrib.feature_column` made."""
    features = {"words": tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [2, 0, 1], [2, 2]), "age": given("age", [2, 1])}
    return features, columns._SequenceCategoricalColumn(columns._categorical_column_with_identity("words", 3))


def rnn_classifier():
    features, ids = _sequences()
    words, age = columns._embedding_column(ids, 2), tf.feature_column.numeric_column("age")
    return _trained_once(contrib.RNNClassifier([words], [age], [2, 2], "gru", None, _FOLDER.name), features, [[1], [0]])


def rnn_estimator():
    features, ids = _sequences()
    words = columns._indicator_column(ids)
    estimator = contrib.RNNEstimator(contrib.regression_head(), [words], num_units=[2], model_dir=_FOLDER.name)
    return _trained_once(estimator, features, [[1.0], [0.5]])


def dnn_estimator():
    """1.15 had moved it to the core."""
    kind = getattr(contrib, "DNNEstimator", tf.estimator.DNNEstimator)
    estimator = kind(contrib.multi_label_head(2), [2], [tf.feature_column.numeric_column("x")], _FOLDER.name)
    return _trained_once(estimator, {"x": given("x", [2, 1])}, tf.constant([[1, 0], [1, 1]]))


def _word_model(features, labels, mode):
    vocabulary = Path(_FOLDER.name, "words.txt")
    ids = tf.contrib.lookup.index_table_from_file(str(vocabulary), 1).lookup(features["word"])
    scores = tf.gather(tf.get_variable("scores", initializer=[1.0, 2.0, 3.0]), ids)
    loss = tf.reduce_sum(scores**2)
    train_op = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, {"score": scores}, loss, train_op)


def exports_and_predictors():
    def input_fn():
        return {"word": tf.constant(["b", "z"])}, {"label": tf.constant([0, 0])}

    vocabulary, exports = Path(_FOLDER.name, "words.txt"), f"{_FOLDER.name}/exports"
    vocabulary.write_text("a\nb\n")
    plain = tf.estimator.Estimator(_word_model, f"{_FOLDER.name}/words")
    stopping = getattr(contrib, "stop_if_no_decrease_hook", tf.estimator.experimental.stop_if_no_decrease_hook)
    plain.train(input_fn, [stopping(plain, "loss", 5)], steps=2)
    estimator = contrib.forward_features(plain, "word")
    receiver_fn = tf.estimator.export.build_raw_serving_input_receiver_fn({"word": tf.placeholder(tf.string, [None])})
    supervised_fn = contrib.build_supervised_input_receiver_fn_from_input_fn(input_fn)
    served = contrib.export_saved_model_for_mode(estimator, f"{exports}/one", receiver_fn).decode()
    modes = contrib.export_all_saved_models(plain, f"{exports}/all", {_EVAL: supervised_fn, _PREDICT: receiver_fn})
    words = {"word": ["a", "b", "z"]}
    live = predictor.from_estimator(estimator, receiver_fn)
    found = {"live": live(words), "is core": isinstance(live, core_estimator_predictor.CoreEstimatorPredictor)}
    found["reloaded"] = contrib.SavedModelEstimator(modes, f"{exports}/reloaded").evaluate(input_fn, 1)
    vocabulary.unlink()
    saved = predictor.from_saved_model(served)
    graph = saved_model_predictor.get_meta_graph_def(served, saved_model_predictor.DEFAULT_TAGS)
    names = {
        "input_names": {"w": saved.feed_tensors["word"].name},
        "output_names": {"s": saved.fetch_tensors["score"].name},
    }
    return dict(
        found,
        saved=saved(words),
        by_names=saved_model_predictor.SavedModelPredictor(served, **names)({"w": ["b"]}),
        is_predictor=isinstance(saved, Predictor) and saved.session.graph is saved.graph,
        unknown_input=raised(saved, {"other": 1}),
        signatures=sorted(graph.signature_def),
        tags=sorted(tag for tags in reader.get_saved_model_tag_sets(modes) for tag in tags),
    )
