"""Canned estimators and their kin, as they were written for TensorFlow 2.3."""

import json
import os

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as tf1
from absl import app, flags
from sklearn.datasets import load_iris
from tensorflow import estimator
from tensorflow.estimator.export import build_parsing_serving_input_receiver_fn
from tensorflow.keras import layers

flags.DEFINE_string("work_dir", None, "One folder for each estimator.")
flags.DEFINE_multi_integer("hidden", [16], "Units per layer.")
FLAGS = flags.FLAGS


def input_fn(params=None):
    iris = load_iris()
    measures = ((iris.data - iris.data.mean(0)) / iris.data.std(0)).astype(np.float32)
    return tf.data.Dataset.from_tensors(({"measures": measures}, iris.target))


def tpu_model_fn(features, labels, mode, params):
    logits = tf1.layers.dense(features["measures"], 3)
    loss = tf1.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf1.train.AdamOptimizer(0.1).minimize(loss, tf1.train.get_global_step())
    metrics = (
        lambda labels, logits: {"accuracy": tf1.metrics.accuracy(labels, tf.argmax(logits, 1))},
        [labels, logits],
    )
    return tf1.estimator.tpu.TPUEstimatorSpec(mode, loss=loss, train_op=train_op, eval_metrics=metrics)


def from_keras(folder):
    model = tf.keras.Sequential([layers.InputLayer([4], name="measures"), layers.Dense(3, "softmax")])
    model.compile(tf.keras.optimizers.legacy.Adam(0.1), "sparse_categorical_crossentropy", ["accuracy"])
    return tf.keras.estimator.model_to_estimator(model, model_dir=folder)


def main(_):
    columns = [tf.feature_column.numeric_column("measures", [4])]
    makers = {
        "dnn": lambda folder: estimator.DNNClassifier(FLAGS.hidden, columns, folder, 3, optimizer="Adam"),
        "linear": lambda folder: tf1.estimator.LinearClassifier(columns, folder, 3),
        "keras": from_keras,
        "tpu": lambda folder: tf1.estimator.tpu.TPUEstimator(
            tpu_model_fn, folder, tf1.estimator.tpu.RunConfig(), use_tpu=False, train_batch_size=150
        ),
    }
    accuracies = {}
    for name, make in makers.items():
        model = make(os.path.join(FLAGS.work_dir, name))
        model.train(lambda params: input_fn().repeat(), hooks=[estimator.StopAtStepHook(last_step=400)])
        accuracies[name] = float(model.evaluate(input_fn, steps=1)["accuracy"])
        if name == "dnn":
            receiver_fn = build_parsing_serving_input_receiver_fn(tf.feature_column.make_parse_example_spec(columns))
            model.export_saved_model(os.path.join(FLAGS.work_dir, "export"), receiver_fn)
    print(json.dumps(accuracies))


if __name__ == "__main__":
    app.run(main)
