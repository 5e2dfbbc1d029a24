import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from figures import given, raised, started_session
from tensorflow.contrib import feature_column, layers, slim
from tensorflow.contrib.feature_column.python.feature_column.sequence_feature_column import concatenate_context_input

_FOLDER = tempfile.TemporaryDirectory()


def _vocabulary_file():
    path = Path(_FOLDER.name, "words.txt")
    path.write_text("red\ngreen\n7\n")
    return str(path)


def _ragged(values, dtype=None):
    return tf.SparseTensor([[0, 0], [0, 1], [2, 0]], tf.constant(values, dtype), [3, 2])


def _features():
    return {
        "age": tf.constant([[20], [35], [61]]),
        "place": given("place", [3, 2]),
        "colour": _ragged(["red", "green", "blue"]),
        "trim": _ragged(["green", "red", "red"]),
        "share": _ragged([0.5, 2.0, 3.0]),
        "word": tf.constant([["a"], [""], ["c"]]),
        "item": _ragged([7, 12, 3], tf.int64),
        "shop": tf.constant([[1], [-1], [6]], tf.int64),
    }


def _numeric():
    age = layers.real_valued_column("age", dtype=tf.int32, default_value=3, normalizer=lambda age: age // 10)
    place = layers.real_valued_column("place", 2, [0, 0.5])
    buckets = [layers.bucketized_column(age, [3, 3, 5]), layers.bucketized_column(place, [0.0])]
    return [place, age], buckets


def _categorical():
    colour = layers.sparse_column_with_keys("colour", ["green", "red"], combiner="sqrtn")
    word, (_, buckets) = layers.sparse_column_with_hash_bucket("word", 3), _numeric()
    item = layers.sparse_column_with_hash_bucket("item", 4, "mean", tf.int64, hash_keys=[[1, 2], [3, 4]])
    trim = layers.sparse_column_with_vocabulary_file("trim", _vocabulary_file(), 1, 2)
    crossed = layers.crossed_column([word, colour], 5)
    return [
        layers.weighted_sparse_column(trim, "share"),
        *(word, colour, item, trim, crossed),
        layers.sparse_column_with_integerized_feature("shop", 4),
        layers.crossed_column([crossed, buckets[1]], 6, "sqrtn"),
        layers.crossed_column([item, *buckets], 7, hash_key=layers.SPARSE_FEATURE_CROSS_DEFAULT_HASH_KEY),
    ]


def _for_networks():
    (reals, buckets), categorical = _numeric(), _categorical()
    encoded = [layers.one_hot_column(column) for column in categorical]
    return [*reals, *buckets, *encoded, *(layers.embedding_column(column, 2) for column in categorical)]


def _for_linear_models():
    reals, buckets = _numeric()
    return [*_categorical(), *reals, *buckets]


def network_input():
    parts = {}
    joined = layers.input_from_feature_columns(_features(), set(_for_networks()), ["deep"], cols_to_outs=parts)
    reals = [layers.real_valued_column(name) for name in ("age (2)", "age")]
    inferred = layers.infer_real_valued_columns(given("images", [3, 2, 2]))
    return {
        "joined": joined,
        "order": [column.name for column in parts],
        "width": joined.shape.as_list()[1],
        "collected": len(tf.get_collection("deep")),
        "inferred": [inferred[0].name, inferred[0].dimension],
        "unnamed": layers.input_from_feature_columns({"": given("images", [3, 2, 2])}, inferred),
        "odd names": [column.name for column in sorted(reals, key=lambda column: column.key)],
    }


def embedding_options():
    names = ("trim", "colour", "word")
    trim, colour, word = (layers.sparse_column_with_hash_bucket(name, 3) for name in names)
    keyed = layers.sparse_column_with_keys("colour", ["green", "red", "blue"])
    groups = [
        layers.shared_embedding_columns([trim, keyed], 2, "sum"),
        layers.shared_embedding_columns([layers.weighted_sparse_column(trim, "share"), word, trim, colour], 1),
        layers.shared_embedding_columns([trim, word], 2, shared_embedding_name="named", trainable=False),
        layers.shared_embedding_columns([trim], 2),
        [layers.embedding_column(trim, size, "sqrtn", tf.ones_initializer(), max_norm=1.0) for size in (2, 10)],
    ]
    outputs = [layers.input_from_feature_columns(_features(), group) for group in groups]
    with tf.variable_scope("parts", partitioner=tf.fixed_size_partitioner(2)) as scope:
        return [outputs, layers.input_from_feature_columns(_features(), groups[3], trainable=False, scope=scope)]


def embeddings_from_a_checkpoint():
    with tf.Graph().as_default():
        tf.get_variable("saved", [3, 2])
        with started_session() as session:
            path = tf.train.Saver().save(session, f"{_FOLDER.name}/model")
    colour, word = (layers.sparse_column_with_hash_bucket(name, 3) for name in ("colour", "word"))
    source = {"ckpt_to_load_from": path, "tensor_name_in_ckpt": "saved"}
    with tf.Graph().as_default(), tf.Session() as session:
        layers.input_from_feature_columns(_features(), [layers.embedding_column(colour, 2, **source)])
        layers.weighted_sum_from_feature_columns(_features(), [layers.crossed_column([colour, word], 3, **source)], 2)
        session.run(tf.global_variables_initializer())
        return session.run({each.op.name: each for each in tf.global_variables()})


def linear_model():
    logits, weights, bias = layers.weighted_sum_from_feature_columns(_features(), _for_linear_models(), 2)
    return [logits, bias, [f"{column.name}: {parts[0].op.name}" for column, parts in weights.items()]]


def in_the_layers_of_tensorflow_itself():
    return [
        tf.feature_column.input_layer(_features(), _for_networks()[1::2]),
        tf.feature_column.linear_model(_features(), _for_linear_models(), 2),
        slim.InputLayer(_numeric()[0])(_features()),
    ]


def in_a_canned_estimator():
    estimator = tf.estimator.DNNLinearCombinedClassifier(
        f"{_FOLDER.name}/canned",
        linear_feature_columns=_for_linear_models()[:6],
        dnn_feature_columns=_for_networks()[::7],
        dnn_hidden_units=[2],
    )
    estimator.train(lambda: (_features(), [[0], [1], [1]]), steps=1)
    return {name: np.shape(estimator.get_variable_value(name)) for name in estimator.get_variable_names()}


def crosses():
    features = _features()
    inputs = [features[name] for name in ("word", "colour", "shop", "item")]
    empty = tf.SparseTensor(np.zeros([0, 2], "int64"), tf.constant([], tf.string), [3, 0])
    return [
        slim.sparse_feature_cross(inputs),
        slim.sparse_feature_cross(inputs, True),
        slim.sparse_feature_cross(inputs, True, 1000),
        slim.sparse_feature_cross(inputs, True, 1000, hash_key=5),
        slim.sparse_feature_cross([inputs[0], empty], True, 1000).values,
    ]


def sequences_of_layers():
    colour = layers.sparse_column_with_keys("colour", ["green", "red"])
    columns = [layers.one_hot_column(colour), layers.embedding_column(colour, 2), layers.real_valued_column("place")]
    columns.append(layers.embedding_column(layers.weighted_sparse_column(colour, "share"), 1, "sum"))
    return [layers.sequence_input_from_feature_columns(_features(), columns)]


def parsing():
    reals, buckets = _numeric()
    colour = layers.sparse_column_with_keys("colour", ["green", "red"])
    columns = [layers.real_valued_column("place", 2, 1), buckets[1], layers.one_hot_column(colour)]
    red = tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"red"]))
    example = tf.train.Example(features={"feature": {"colour": red}}).SerializeToString()
    twice = tf.train.FeatureList(feature=[red, red])
    steps = tf.train.SequenceExample(feature_lists={"feature_list": {"colour": twice}})
    parsed = layers.parse_feature_columns_from_examples([example], columns)
    specs = [layers.create_feature_spec_for_parsing, tf.feature_column.make_parse_example_spec]
    placeholders = layers.make_place_holder_tensors_for_base_features([reals[0], colour])
    return [
        [{name: str(feature) for name, feature in spec(_for_networks()).items()} for spec in specs],
        [sorted(getattr(key, "name", key) for key in parsed), layers.input_from_feature_columns(parsed, columns)],
        layers.parse_feature_columns_from_sequence_examples([steps.SerializeToString()], reals[:1], [colour]),
        {column.name: value for column, value in layers.transform_features(_features(), [colour, *buckets]).items()},
        [placeholders["place"].op.name, str(placeholders["place"].shape.as_list()), placeholders["colour"].values.name],
    ]


def mistakes():
    word, age = layers.sparse_column_with_hash_bucket("word", 3), layers.real_valued_column("age")
    return {
        "twice": raised(layers.check_feature_columns, [word, word]),
        "sparse in a network": raised(layers.input_from_feature_columns, _features(), [word]),
        "embedded in a sum": raised(
            layers.weighted_sum_from_feature_columns, _features(), [layers.embedding_column(word, 2)], 1
        ),
        "buckets in a sequence": raised(layers.sequence_input_from_feature_columns, _features(), _numeric()[1]),
        "unsorted": raised(layers.bucketized_column, age, [2, 1]),
        "number crossed": raised(layers.crossed_column, [word, age], 5),
        "default": raised(layers.real_valued_column, "age", 1, 0.5, tf.int32),
        "unlike": raised(layers.shared_embedding_columns, [word, layers.sparse_column_with_keys("a", ["b"])], 2),
    }


def sequence_columns():
    categorical = [
        feature_column.sequence_categorical_column_with_identity("item", 13),
        feature_column.sequence_categorical_column_with_hash_bucket("colour", 3),
        feature_column.sequence_categorical_column_with_vocabulary_file("trim", _vocabulary_file(), num_oov_buckets=1),
        feature_column.sequence_categorical_column_with_vocabulary_list("colour", ["red", "blue"]),
    ]
    columns = [
        feature_column.sequence_numeric_column("share", default_value=-1.0, normalizer_fn=lambda values: values * 2),
        *(tf.feature_column.embedding_column(column, 2) for column in categorical[:3]),
        tf.feature_column.indicator_column(categorical[3]),
    ]
    joined, lengths = feature_column.sequence_input_layer(_features(), columns)
    pairs = feature_column.sequence_numeric_column("share", [2])
    return [
        [joined, lengths, concatenate_context_input(given("context", [3, 1]), joined)],
        feature_column.sequence_input_layer(_features(), pairs),
        sorted(tf.feature_column.make_parse_example_spec(columns)),
    ]
