"""The schedules of the learning rate and of DropBlock. The step from t to t + 1 uses the value at t."""

import math

import tensorflow as tf

from estimator_harness import Epochs
from resnet_like.resnet.flags import Optimization


def learning_rate(step: tf.Tensor, options: Optimization, epochs: Epochs, train_epochs: int) -> tf.Tensor:
    # float32 cannot tell neighbouring steps apart beyond 2^24.
    t = tf.cast(step, tf.float64)
    base = tf.constant(options.base_learning_rate, tf.float64)
    warmup = epochs.step_at(options.lr_warmup_epochs)
    period = max(1, epochs.step_at(options.num_epochs_per_decay))

    def progress(length: int) -> tf.Tensor:
        return tf.minimum((t - warmup) / max(1, length), 1.0)

    match options.learning_rate_decay_type:
        case "exponential":
            rate = base * tf.constant(options.learning_rate_decay_factor, tf.float64) ** ((t - warmup) // period)
        case "polynomial":
            rate = options.end_learning_rate + (base - options.end_learning_rate) * (1 - progress(period))
        case "piecewise":
            boundaries = tf.constant([epochs.step_at(e) for e in options.piecewise_lr_boundary_epochs], tf.float64)
            passed = tf.reduce_sum(tf.cast(boundaries < t, tf.int32))
            rate = base * tf.gather(tf.constant(options.piecewise_lr_decay_rates, tf.float64), passed)
        case "cosine":
            rate = base * (1 + tf.cos(math.pi * progress(epochs.step_at(train_epochs) - warmup))) / 2
        case _:
            rate = base
    return tf.cast(tf.where(t < warmup, base * t / max(1, warmup), rate), tf.float32)


def keep_probability(step: tf.Tensor, options: Optimization, total_steps: int) -> tf.Tensor:
    """Returns DropBlock's keep probability, which moves linearly between the two values of `--dropblock_kp`."""
    first, last = options.dropblock_kp
    progress = tf.minimum(tf.cast(step, tf.float64) / max(1, total_steps), 1.0)
    return tf.cast(first + (last - first) * progress, tf.float32)
