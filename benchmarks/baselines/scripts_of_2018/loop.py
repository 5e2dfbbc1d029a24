"""The flags and the `train_and_evaluate` loop that the three scripts share. It prints a stamp for each batch."""

import tempfile
from typing import Any, Callable

import tensorflow as tf

from benchmarks.stamps import stamp

tf.flags.DEFINE_string("model_dir", None, "Where to keep the checkpoints.")
tf.flags.DEFINE_integer("steps_per_cycle", 1000000, "The steps between two checkpoints, each of which is evaluated.")
FLAGS = tf.flags.FLAGS
EVALUATED_BATCHES = 20


class Stamps(tf.train.SessionRunHook):  # type: ignore[misc]
    def __init__(self, loss: Any) -> None:
        self._loss = loss

    def begin(self) -> None:
        stamp("parameters", sum(variable.shape.num_elements() for variable in tf.trainable_variables()))

    def before_run(self, run_context: Any) -> Any:
        return tf.train.SessionRunArgs(self._loss)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        stamp("step", run_values.results)


class EvaluationStamps(tf.train.SessionRunHook):  # type: ignore[misc]
    def after_run(self, run_context: Any, run_values: Any) -> None:
        stamp("evaluated")


def write_records(examples: Any) -> str:
    """Writes dictionaries of bytes or lists of integers to a temporary TFRecord file, and returns its path."""
    path = tempfile.mkdtemp() + "/examples.tfrecord"
    with tf.python_io.TFRecordWriter(path) as writer:
        for values in examples:
            example = tf.train.Example()
            for name, value in values.items():
                if isinstance(value, bytes):
                    example.features.feature[name].bytes_list.value.append(value)
                else:
                    example.features.feature[name].int64_list.value.extend(value)
            writer.write(example.SerializeToString())
    return path


def estimator_spec(mode: str, loss: Any, accuracy: Any, make_train_op: Callable[[], Any]) -> Any:
    if mode == tf.estimator.ModeKeys.EVAL:
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=make_train_op(), training_hooks=[Stamps(loss)])


def train_and_evaluate(model_fn: Callable[..., Any], input_fn: Callable[[bool], Any]) -> None:
    config = tf.estimator.RunConfig(FLAGS.model_dir, save_checkpoints_steps=FLAGS.steps_per_cycle)
    tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, config=config),
        tf.estimator.TrainSpec(lambda: input_fn(True), max_steps=1000000),
        tf.estimator.EvalSpec(
            lambda: input_fn(False), steps=EVALUATED_BATCHES, hooks=[EvaluationStamps()], throttle_secs=0
        ),
    )
