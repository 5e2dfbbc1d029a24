"""Fits a curve from TFRecord shards with `train_and_evaluate`. It stops early, and exports the best and the latest."""

import argparse
import json
import os

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
FEATURES = {"x": tf.io.FixedLenFeature([3], tf.float32)}


def write_shard(path, count, seed):
    generator = np.random.RandomState(seed)
    with tf.io.TFRecordWriter(path) as writer:
        for x in generator.randn(count, 3):
            values = {"x": x, "y": [np.sin(x[0]) + x[1] * x[2] + 0.3 * generator.randn()]}
            feature = {name: tf.train.Feature(float_list={"value": list(each)}) for name, each in values.items()}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


def input_fn(pattern, training):
    def parse(records):
        parsed = tf.io.parse_example(records, {**FEATURES, "y": tf.io.FixedLenFeature([1], tf.float32)})
        return {"x": parsed["x"]}, parsed["y"]

    files = tf.data.Dataset.list_files(pattern, shuffle=training)
    dataset = files.interleave(tf.data.TFRecordDataset, 2, num_parallel_calls=2, deterministic=not training)
    if training:
        dataset = dataset.shuffle(50).repeat()
    return dataset.batch(8).map(parse).prefetch(tf.data.AUTOTUNE)


def model_fn(features, labels, mode, params):
    x = features["x"]
    if mode == tf.estimator.ModeKeys.TRAIN:
        x += tf.random.normal(tf.shape(x), stddev=0.05)
    y = tf1.layers.dense(tf1.layers.dense(x, 16, tf.nn.tanh), 1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"y": y})
    loss = tf1.losses.mean_squared_error(labels, y)
    train_op = tf1.train.AdamOptimizer(params["learning_rate"]).minimize(loss, tf1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--max_steps", type=int, default=150)
    parser.add_argument("--learning_rate", type=float, default=0.2)
    args = parser.parse_args()

    data_dir = os.path.join(args.output_dir, "data")
    os.makedirs(data_dir, exist_ok=True)
    for seed, name in enumerate(["train-0", "train-1", "train-2", "eval-0"]):
        write_shard(os.path.join(data_dir, name), 40, seed)

    config = tf.estimator.RunConfig(save_checkpoints_steps=30, keep_checkpoint_max=1)
    model_dir = os.path.join(args.output_dir, "model")
    estimator = tf.estimator.Estimator(model_fn, model_dir, config, {"learning_rate": args.learning_rate})
    stopping = tf.estimator.experimental.stop_if_no_decrease_hook(
        estimator, "loss", max_steps_without_decrease=30, min_steps=60, run_every_secs=None, run_every_steps=10
    )
    serving_fn = tf.estimator.export.build_parsing_serving_input_receiver_fn(FEATURES)
    exporters = [
        tf.estimator.BestExporter("best", serving_fn, exports_to_keep=1),
        tf.estimator.LatestExporter("latest", serving_fn, exports_to_keep=2),
    ]
    evaluation, _ = tf.estimator.train_and_evaluate(
        estimator,
        tf.estimator.TrainSpec(lambda: input_fn(f"{data_dir}/train-*", True), args.max_steps, [stopping]),
        tf.estimator.EvalSpec(
            lambda: input_fn(f"{data_dir}/eval-*", False), steps=None, exporters=exporters, throttle_secs=0
        ),
    )
    with open(os.path.join(args.output_dir, "results.json"), "w") as file:
        json.dump({name: float(value) for name, value in evaluation.items()}, file)


if __name__ == "__main__":
    main()
