"""A script as they were written for TensorFlow 1.12: it knows nothing of the harness."""

import json
import os

import numpy as np
import tensorflow as tf
import tf1_network
from sklearn.datasets import load_digits
from tensorflow.app import flags
from tensorflow.python.estimator.model_fn import EstimatorSpec

flags.DEFINE_string("output_dir", None, "Checkpoints go here.")
flags.DEFINE_string("init_checkpoint", None, "Warm start.")
flags.DEFINE_string("api_token", None, "Of an experiment tracker.")
flags.DEFINE_integer("train_steps", 60, "In all.", lower_bound=1)
flags.DEFINE_integer("batch_size", 32, "Images.")
flags.DEFINE_float("learning_rate", 0.01, "Of Adam.")
flags.DEFINE_list("filters", ["8"], "Per layer.")
flags.DEFINE_bool("do_train", True, "Else it only evaluates.")
flags.mark_flag_as_required("output_dir")
FLAGS = flags.FLAGS


def digits(held_out):
    bundle = load_digits()
    chosen = (np.arange(len(bundle.target)) % 5 == 0) == held_out
    return {"image": bundle.images[chosen].astype(np.float32) / 16}, bundle.target[chosen]


def train_input_fn():
    dataset = tf.data.Dataset.from_tensor_slices(digits(held_out=False))
    return dataset.shuffle(1000).repeat().batch(FLAGS.batch_size).make_one_shot_iterator().get_next()


def model_fn(features, labels, mode, params):
    logits = tf1_network.logits(features["image"], params["filters"], mode == tf.estimator.ModeKeys.TRAIN)
    classes = tf.argmax(logits, axis=1)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return EstimatorSpec(mode, predictions={"classes": classes})
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    if mode == tf.estimator.ModeKeys.EVAL:
        return EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": tf.metrics.accuracy(labels, classes)})
    tf.identity(loss, name="cross_entropy")
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        train_op = tf.train.AdamOptimizer(FLAGS.learning_rate).minimize(loss, tf.train.get_or_create_global_step())
    return EstimatorSpec(mode, loss=loss, train_op=train_op)


class StepCounter(tf.train.SessionRunHook):
    steps = 0

    def after_run(self, run_context, run_values):
        self.steps += 1


def main(_):
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.gfile.MakeDirs(FLAGS.output_dir)
    estimator = tf.estimator.Estimator(
        model_fn,
        FLAGS.output_dir,
        tf.estimator.RunConfig(save_checkpoints_steps=1000, tf_random_seed=1),
        {"filters": [int(count) for count in FLAGS.filters]},
        FLAGS.init_checkpoint and tf.estimator.WarmStartSettings(FLAGS.init_checkpoint, [".*"]),
    )
    eval_input_fn = tf.estimator.inputs.numpy_input_fn(*digits(held_out=True), shuffle=False)
    counter = StepCounter()
    if FLAGS.do_train:
        receiver_fn = tf.estimator.export.build_raw_serving_input_receiver_fn(
            {"image": tf.placeholder(tf.float32, [None, 8, 8])}
        )
        hooks = [counter, tf.train.LoggingTensorHook(["cross_entropy"], every_n_iter=50)]
        results, _ = tf.estimator.train_and_evaluate(
            estimator,
            tf.estimator.TrainSpec(train_input_fn, FLAGS.train_steps, hooks),
            tf.estimator.EvalSpec(eval_input_fn, None, exporters=tf.estimator.FinalExporter("final", receiver_fn)),
        )
    else:
        results = estimator.evaluate(eval_input_fn)
    predicted = [int(each["classes"]) for each in estimator.predict(eval_input_fn)]
    with tf.gfile.GFile(os.path.join(FLAGS.output_dir, "results.json"), "w") as file:
        json.dump({"accuracy": float(results["accuracy"]), "steps": counter.steps, "predicted": predicted}, file)


if __name__ == "__main__":
    tf.app.run()
