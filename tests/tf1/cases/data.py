"""Input pipelines and lookup tables."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from figures import raised
from tensorflow.contrib import data, lookup
from tensorflow.contrib.data.python.ops import batching, interleave_ops, threadpool

_FOLDER = tempfile.TemporaryDirectory()
_range = tf.data.Dataset.range


def _file(name, text):
    path = Path(_FOLDER.name, name)
    path.write_text(text)
    return str(path)


def _records():
    path = f"{_FOLDER.name}/records"
    with tf.python_io.TFRecordWriter(path) as writer:
        for number in range(5):
            example = tf.train.Example()
            example.features.feature["x"].int64_list.value.append(number)
            writer.write(example.SerializeToString())
    return path


def _read(**datasets):
    """Returns the static shapes and the elements of each dataset."""
    found = {}
    with tf.Session() as session:
        for name, dataset in datasets.items():
            iterator = tf.data.make_initializable_iterator(dataset)
            element, elements = tf.nest.flatten(iterator.get_next()), []
            session.run(iterator.initializer)
            try:
                while True:
                    elements.append([np.asarray(part).tolist() for part in session.run(element)])
            except tf.errors.OutOfRangeError:
                found[name] = f"{[part.shape.as_list() for part in element]} {elements}"
    return found


def batches():
    ragged = _range(1, 6).map(lambda n: tf.fill([n], n))
    return _read(
        dropped=_range(5).apply(data.batch_and_drop_remainder(2)),
        padded=ragged.apply(data.padded_batch_and_drop_remainder(2, [None], np.int64(-1))),
        mapped=_range(5).apply(batching.map_and_batch(lambda n: n * 2, 2, drop_remainder=True)),
        windows=_range(5).apply(data.sliding_window_batch(3)),
        shifted=_range(9).map(lambda n: {"a": n, "b": [n]}).apply(data.sliding_window_batch(2, None, 3, 2)),
        strided=_range(7).apply(data.sliding_window_batch(3, stride=2)),
        buckets=ragged.apply(data.bucket_by_sequence_length(tf.size, [3], [2, 2])),
        groups=_range(7).apply(data.group_by_window(lambda n: n % 2, lambda _, group: group.batch(2), 2)),
        unbatched=_range(4).batch(3).apply(data.unbatch()),
    )


def orders():
    def twice(number):
        return tf.data.Dataset.from_tensors(number).repeat(2)

    pool = threadpool.PrivateThreadPool(2, display_name="input")
    return _read(
        interleaved=_range(3).apply(interleave_ops.parallel_interleave(twice, 2)),
        sloppy=_range(3).apply(data.sloppy_interleave(twice, 1)),
        epochs=_range(5).apply(data.shuffle_and_repeat(5, 2, seed=1)).batch(5).map(tf.sort),
        sampled=data.sample_from_datasets([_range(2), _range(5, 9)], [0.3, 0.7], seed=1),
        chosen=data.choose_from_datasets([_range(1), _range(5, 9)], _range(2).repeat(3)),
        pooled=threadpool.override_threadpool(_range(3).map(lambda n: n + 1), pool),
    )


def shapes_and_sums():
    pairs = _range(4).map(lambda n: (n, {"x": [n, n]})).batch(2)
    shapes = tf.TensorShape([2]), {"x": tf.TensorShape([None, 2])}
    wrong = _range(3).batch(2).apply(data.assert_element_shape(tf.TensorShape([2])))
    reducer = data.Reducer(lambda _: np.int64(0), lambda total, n: total + n, lambda total: -total)
    return {
        "asserted": _read(pairs=pairs.apply(data.assert_element_shape(shapes))),
        "wrong": raised(_read, wrong=wrong),
        "sum": data.reduce_dataset(_range(5), reducer),
    }


def parsed_files():
    path, features = _records(), {"x": tf.FixedLenFeature([], tf.int64)}
    table = _file("table.csv", "a,b\n1,2.5\n3,\n")
    found = _read(
        examples=data.make_batched_features_dataset(path, 2, features, num_epochs=1, shuffle=False),
        rows=data.CsvDataset(table, [[0], [9.0]], header=True),
        columns=data.make_csv_dataset(table, 2, num_epochs=1, shuffle=False),
    )
    return dict(found, first=data.read_batch_features(path, 3, features, randomize_input=False))


def datasets_of_2017():
    """1.15 had dropped these, so there its core datasets stand in."""
    is_early = hasattr(data, "Dataset")
    home = data if is_early else tf.data
    threads = {"num_threads": 2, "output_buffer_size": 4} if is_early else {}
    text = _file("lines", "ab\ncd\nef\n")
    numbers = home.Dataset.zip((home.Dataset.range(4), home.Dataset.from_tensor_slices([4, 5, 6, 7])))
    return _read(
        numbers=numbers.skip(1).map(lambda a, b: (b, a), **threads).batch(2).map(lambda a, _: a, **threads),
        lines=home.TextLineDataset(text).filter(lambda line: tf.not_equal(line, "cd")).map(tf.identity, **threads),
        records=home.TFRecordDataset(_records()).take(1).repeat(2),
        fixed=home.FixedLengthRecordDataset(text, 3, header_bytes=3),
    )


def input_checkpoints():
    def model_fn(features, mode):
        last = tf.get_variable("last", [], tf.int64, tf.zeros_initializer())
        step = tf.group(last.assign(features), tf.train.get_global_step().assign_add(1))
        return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=step)

    estimator = tf.estimator.Estimator(model_fn, f"{_FOLDER.name}/model")
    for _ in range(2):
        estimator.train(lambda: _range(10), [data.CheckpointInputPipelineHook(estimator)], steps=2)
    latest = Path(tf.train.latest_checkpoint(estimator.model_dir, "checkpoint_input")).name
    return {"last": estimator.get_variable_value("last"), "latest": latest}


def vocabularies():
    words, path = ["a", "b", "c"], _file("words", "a\nb\nc\n")
    asked, ids = tf.constant(["c", "z", "a"]), tf.constant([2, 7, 0], tf.int64)
    return {
        "from file": lookup.index_table_from_file(path, num_oov_buckets=3).lookup(asked),
        "strings from file": lookup.string_to_index_table_from_file(path, 0, 2, -5).lookup(asked),
        "from tensor": lookup.index_table_from_tensor(mapping=words, num_oov_buckets=2).lookup(asked),
        "integers": lookup.index_table_from_tensor(mapping=[7, 2], dtype=tf.int64).lookup(ids),
        "strings from tensor": lookup.string_to_index_table_from_tensor(words).lookup(asked),
        "no strings": raised(lookup.string_to_index_table_from_tensor, [1]),
        "to index": lookup.string_to_index(asked, words, -2),
        "back from file": lookup.index_to_string_table_from_file(path).lookup(ids),
        "back from tensor": lookup.index_to_string_table_from_tensor(mapping=words).lookup(ids),
        "to string": lookup.index_to_string(ids, words, "?"),
        "assets": len(tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS)),
    }


def hash_tables():
    path = _file("counts", "a 4\nb 5\n")
    fixed = lookup.HashTable(lookup.KeyValueTensorInitializer(["a", "b"], [1.5, 2.5]), -1.0, name="fixed")
    counts = [
        lookup.HashTable(lookup.TextFileInitializer(path, tf.string, 0, dtype, 1, delimiter=" "), 0)
        for dtype in (tf.int64, tf.int32)
    ]
    mutable = lookup.MutableHashTable(tf.string, tf.int64, -1)
    dense = lookup.MutableDenseHashTable(tf.string, tf.int64, -1, "", "deleted")
    asked = tf.constant(["b", "z"])
    with tf.control_dependencies([each.insert(["b"], np.array([3], "int64")) for each in (mutable, dense)]):
        found = [each.lookup(asked) for each in (fixed, *counts, mutable, dense)]
    saved = [spec.name for each in tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS) for spec in each.specs]
    return {"found": found, "size": fixed.size(), "name": fixed.name, "init": fixed.init.type, "saved": saved}
