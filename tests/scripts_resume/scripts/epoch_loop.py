"""Tells horizontal from vertical stripes. It evaluates after each epoch, and then predicts and exports."""

import argparse
import json
import os

import numpy as np
import tensorflow as tf

tf1 = tf.compat.v1
SIZE = 10

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", required=True)
parser.add_argument("--params", default=os.path.join(os.path.dirname(__file__), "params.json"))
parser.add_argument("--noise", type=float, default=0.1, help="The deviation of the noise in the augmentation.")


def stripes(count, seed):
    generator = np.random.RandomState(seed)
    labels = generator.randint(2, size=count)
    pattern = np.tile(np.arange(SIZE) % 2, (SIZE, 1))
    images = np.stack([pattern.T if label else pattern for label in labels]) + generator.randn(count, SIZE, SIZE)
    return images[..., None].astype(np.float32), labels


def train_input_fn(params):
    def augment(image, label):
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [SIZE - 2, SIZE - 2, 1]))
        return image + tf.random.normal(tf.shape(image), stddev=params["noise"]), label

    dataset = tf.data.Dataset.from_tensor_slices(stripes(200, seed=0)).shuffle(100).repeat()
    return dataset.map(augment, num_parallel_calls=4).batch(params["batch_size"]).prefetch(2)


def eval_input_fn(params):
    images, labels = stripes(40, seed=1)
    return tf.data.Dataset.from_tensor_slices((images[:, 1:-1, 1:-1], labels)).batch(params["batch_size"])


def serving_input_fn():
    images = tf1.placeholder(tf.float32, [None, SIZE - 2, SIZE - 2, 1])
    return tf.estimator.export.TensorServingInputReceiver(images, images)


def model_fn(features, labels, mode, params):
    training = mode == tf.estimator.ModeKeys.TRAIN
    net = tf1.layers.conv2d(features, params["filters"], 3)
    net = tf.nn.relu(tf1.layers.batch_normalization(net, momentum=0.9, training=training))
    net = tf1.layers.flatten(net)
    if training:
        net = tf.nn.dropout(net, rate=params["dropout_rate"])
    logits = tf1.layers.dense(net, 2)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions={"probabilities": tf.nn.softmax(logits)})
    loss = tf1.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        accuracy = tf1.metrics.accuracy(labels, tf.argmax(logits, axis=1))
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})
    optimizer = tf1.train.MomentumOptimizer(params["learning_rate"], 0.9)
    with tf.control_dependencies(tf1.get_collection(tf1.GraphKeys.UPDATE_OPS)):
        train_op = optimizer.minimize(loss, tf1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


if __name__ == "__main__":
    args = parser.parse_args()
    with open(args.params) as file:
        params = {**json.load(file), "noise": args.noise}
    config = tf.estimator.RunConfig(model_dir=os.path.join(args.output_dir, "model"), save_checkpoints_steps=15)
    estimator = tf.estimator.Estimator(model_fn, config=config, params=params)

    evaluations = []
    for _ in range(params["num_epochs"]):
        estimator.train(train_input_fn, steps=params["steps_per_epoch"])
        evaluations.append({name: float(value) for name, value in estimator.evaluate(eval_input_fn).items()})
    predictions = [each["probabilities"].tolist() for each in estimator.predict(eval_input_fn)]
    estimator.export_saved_model(os.path.join(args.output_dir, "export"), serving_input_fn)
    with open(os.path.join(args.output_dir, "results.json"), "w") as file:
        json.dump({"evaluations": evaluations, "predictions": predictions}, file)
