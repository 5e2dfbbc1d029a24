"""The heads of the 1.x canned Estimators, made to average the loss over the batch instead of summing it."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator.canned import head as canned

MEAN = tf.losses.Reduction.SUM_OVER_BATCH_SIZE


def multi_class_head(
    n_classes: int,
    weight_column: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = MEAN,
    loss_fn: Any = None,
    name: str | None = None,
) -> Any:
    return canned._multi_class_head_with_softmax_cross_entropy_loss(**locals())


def binary_classification_head(
    weight_column: Any = None,
    thresholds: Any = None,
    label_vocabulary: Any = None,
    loss_reduction: str = MEAN,
    loss_fn: Any = None,
    name: str | None = None,
) -> Any:
    return canned._binary_logistic_head_with_sigmoid_cross_entropy_loss(**locals())


def regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = MEAN,
    loss_fn: Any = None,
    inverse_link_fn: Any = None,
    name: str | None = None,
) -> Any:
    return canned._regression_head(**locals())


def poisson_regression_head(
    weight_column: Any = None,
    label_dimension: int = 1,
    loss_reduction: str = MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> Any:
    def loss_fn(labels: Any, logits: Any) -> Any:
        return tf.nn.log_poisson_loss(labels, logits, compute_full_loss)

    return regression_head(weight_column, label_dimension, loss_reduction, loss_fn, tf.exp, name)


def logistic_regression_head(weight_column: Any = None, loss_reduction: str = MEAN, name: str | None = None) -> Any:
    def loss_fn(labels: Any, logits: Any) -> Any:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=between_0_and_1(labels), logits=logits)

    return regression_head(weight_column, 1, loss_reduction, loss_fn, tf.sigmoid, name)


def between_0_and_1(labels: Any) -> Any:
    return canned._assert_range(labels, 2, "Each label must lie between 0 and 1.")


def train_op_for(loss: Any, optimizer: Any, train_op_fn: Any) -> Any:
    if (optimizer is None) == (train_op_fn is None):
        raise ValueError("To train, give a head either an optimizer or a train_op_fn.")
    return train_op_fn(loss) if optimizer is None else optimizer.minimize(loss, tf.train.get_global_step())
