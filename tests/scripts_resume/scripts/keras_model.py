"""Trains a Keras model with noise and dropout through `model_to_estimator`, in two rounds."""

import json
import os

import numpy as np
import tensorflow as tf
from absl import app, flags

flags.DEFINE_string("output_dir", None, "The folder for the model and the results.")
flags.DEFINE_integer("steps", 45, "The number of steps in each round.")
FLAGS = flags.FLAGS


def input_fn(training):
    x = np.random.RandomState(int(training)).randn(160 if training else 32, 6).astype(np.float32)
    dataset = tf.data.Dataset.from_tensor_slices(({"x": x}, (x[:, :1] > x[:, 1:2]).astype(np.float32)))
    return (dataset.cache().shuffle(160).repeat() if training else dataset).batch(16)


def main(_):
    layers = tf.keras.layers
    x = tf.keras.Input([6], name="x")
    hidden = layers.Dropout(0.3)(layers.Dense(16, "relu")(layers.GaussianNoise(0.1)(x)))
    model = tf.keras.Model(x, layers.Dense(1, "sigmoid", name="y")(hidden))
    model.compile(tf.keras.optimizers.legacy.Adam(0.02), "binary_crossentropy", ["accuracy"])

    config = tf.estimator.RunConfig(os.path.join(FLAGS.output_dir, "model"), save_checkpoints_steps=20)
    estimator = tf.keras.estimator.model_to_estimator(model, config=config)
    evaluations = []
    for _round in range(2):
        estimator.train(lambda: input_fn(True), steps=FLAGS.steps)
        evaluations.append({name: float(value) for name, value in estimator.evaluate(lambda: input_fn(False)).items()})
    predictions = [float(each["y"][0]) for each in estimator.predict(lambda: input_fn(False))]
    with open(os.path.join(FLAGS.output_dir, "results.json"), "w") as file:
        json.dump({"evaluations": evaluations, "predictions": predictions}, file)


if __name__ == "__main__":
    app.run(main)
