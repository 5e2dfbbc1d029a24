"""A VGG-like network with batch normalization and dropout, on augmented 32x32 images."""

from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.baselines.scripts_of_2018 import loop

BATCH, CLASSES = 64, 10


def model_fn(features: Any, labels: Any, mode: str) -> Any:
    net, training = features, mode == tf.estimator.ModeKeys.TRAIN
    for filters in (32, 64, 128):
        for _ in range(2):
            net = tf.layers.conv2d(net, filters, 3, padding="same")
            net = tf.nn.relu(tf.layers.batch_normalization(net, training=training))
        net = tf.layers.dropout(tf.layers.max_pooling2d(net, 2, 2), 0.2, training=training)
    logits = tf.layers.dense(tf.layers.dense(tf.layers.flatten(net), 256, tf.nn.relu), CLASSES)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)

    def make_train_op() -> Any:
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            return tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss, tf.train.get_global_step())

    return loop.estimator_spec(mode, loss, tf.metrics.accuracy(labels, tf.argmax(logits, 1)), make_train_op)


def main(_: Any) -> None:
    random = np.random.RandomState(0)
    path = loop.write_records({"image": random.bytes(3072), "label": [random.randint(CLASSES)]} for _ in range(5000))
    fields = {"image": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}

    def input_fn(training: bool) -> Any:
        def parse(record: Any) -> Any:
            example = tf.parse_single_example(record, fields)
            image = tf.cast(tf.reshape(tf.decode_raw(example["image"], tf.uint8), [32, 32, 3]), tf.float32) / 255
            if training:
                image = tf.random_crop(tf.image.resize_image_with_crop_or_pad(image, 40, 40), [32, 32, 3])
                image = tf.image.random_flip_left_right(image)
            return image, example["label"]

        dataset = tf.data.TFRecordDataset(path)
        dataset = dataset.shuffle(1000).repeat() if training else dataset
        return dataset.map(parse, num_parallel_calls=2).batch(BATCH).prefetch(1)

    loop.train_and_evaluate(model_fn, input_fn)


if __name__ == "__main__":
    tf.app.run()
