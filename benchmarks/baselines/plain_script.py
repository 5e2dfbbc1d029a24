"""An ordinary Estimator script with random draws in its input and its model. It prints a stamp for each step.

python -m estimator_harness run [--plain] -m benchmarks.baselines.plain_script text|images MODEL_DIR
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.stamps import stamp

tf1 = tf.compat.v1
_BATCH = 32
_CLASSES = 10
_WORDS = [f"word{number}" for number in range(2000)]


def _sentences(folder: Path) -> Any:
    generator = np.random.default_rng(0)
    lines = (" ".join(generator.choice(_WORDS, generator.integers(10, 21))) for _ in range(5000))
    (path := folder / "sentences.txt").write_text("\n".join(lines))
    ids = tf.lookup.KeyValueTensorInitializer(_WORDS, np.arange(len(_WORDS)))
    table = tf.lookup.StaticHashTable(ids, default_value=0)

    def encode(line: Any) -> Any:
        words = table.lookup(tf.strings.split(line))
        return words, words[-1] % _CLASSES

    return tf.data.TextLineDataset(str(path)).shuffle(1000).repeat().map(encode).padded_batch(_BATCH).prefetch(1)


def _recurrent(words: Any) -> Any:
    embedded = tf.nn.embedding_lookup(tf1.get_variable("embeddings", [len(_WORDS), 64]), words)
    cell = tf1.nn.rnn_cell.DropoutWrapper(tf1.nn.rnn_cell.LSTMCell(64), input_keep_prob=0.8, output_keep_prob=0.8)
    return tf.reduce_mean(tf1.nn.dynamic_rnn(cell, embedded, dtype=tf.float32)[0], axis=1)


def _images(_folder: Path) -> Any:
    generator = np.random.default_rng(0)
    examples = generator.integers(256, size=(2000, 32, 32, 3), dtype=np.uint8), generator.integers(_CLASSES, size=2000)

    def augment(image: Any, label: Any) -> Any:
        image = tf.image.random_flip_left_right(tf.image.random_crop(tf.cast(image, tf.float32) / 255, [28, 28, 3]))
        return tf.image.random_brightness(image, 0.1), label

    dataset = tf.data.Dataset.from_tensor_slices(examples).shuffle(1000).repeat()
    return dataset.map(augment, num_parallel_calls=2).batch(_BATCH).prefetch(1)


def _convolutional(net: Any) -> Any:
    for filters in (16, 32):
        net = tf1.layers.batch_normalization(tf1.layers.conv2d(net, filters, 3), training=True)
        net = tf1.layers.max_pooling2d(tf.nn.relu(net), 2, 2)
    return tf.nn.dropout(tf1.layers.dense(tf1.layers.flatten(net), 64, tf.nn.relu), rate=0.3)


class _Stamps(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
    def after_run(self, run_context: Any, run_values: Any) -> None:
        stamp("step")


def main() -> None:
    dataset, network = {"text": (_sentences, _recurrent), "images": (_images, _convolutional)}[sys.argv[1]]
    (folder := Path(sys.argv[2])).mkdir(parents=True)

    def model_fn(features: Any, labels: Any, mode: str) -> Any:
        loss = tf1.losses.sparse_softmax_cross_entropy(labels, tf1.layers.dense(network(features), _CLASSES))
        with tf.control_dependencies(tf1.get_collection(tf1.GraphKeys.UPDATE_OPS)):
            train_op = tf1.train.AdamOptimizer().minimize(loss, tf1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    tf.estimator.Estimator(model_fn, str(folder / "model")).train(lambda: dataset(folder), hooks=[_Stamps()])


if __name__ == "__main__":
    main()
