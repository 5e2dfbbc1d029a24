"""Trains a canned classifier on a few labels, and then a warm-started student on the first one's predictions."""

import argparse
import json
import os

import numpy as np
import tensorflow.compat.v1 as tf

numpy_input_fn = tf.estimator.inputs.numpy_input_fn


def classifier(model_dir, warm_start_from=None):
    return tf.estimator.DNNClassifier(
        hidden_units=[8],
        feature_columns=[tf.feature_column.numeric_column("x", [4])],
        model_dir=model_dir,
        n_classes=3,
        dropout=0.1,
        config=tf.estimator.RunConfig(save_checkpoints_steps=20),
        warm_start_from=warm_start_from,
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--output_dir", required=True)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args()

    x = np.random.randn(300, 4).astype(np.float32)
    y = x[:, :3].argmax(axis=1)
    labelled, unlabelled, test = slice(0, 60), slice(60, 260), slice(260, 300)

    teacher = classifier(os.path.join(args.output_dir, "teacher"))
    teacher.train(numpy_input_fn({"x": x[labelled]}, y[labelled], 16, num_epochs=None, shuffle=True), steps=args.steps)
    predictions = teacher.predict(numpy_input_fn({"x": x[unlabelled]}, shuffle=False))
    guesses = np.array([each["class_ids"][0] for each in predictions])

    student = classifier(os.path.join(args.output_dir, "student"), warm_start_from=teacher.model_dir)
    student.train(numpy_input_fn({"x": x[unlabelled]}, guesses, 16, num_epochs=4, shuffle=True))
    evaluation = student.evaluate(numpy_input_fn({"x": x[test]}, y[test], shuffle=False))

    with open(os.path.join(args.output_dir, "results.json"), "w") as file:
        json.dump({"guesses": guesses.tolist(), **{name: float(value) for name, value in evaluation.items()}}, file)


if __name__ == "__main__":
    main()
