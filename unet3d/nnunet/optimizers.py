"""The optimizers and learning rate schedules of `nnunet`."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_harness import KerasAdam
from unet3d.nnunet.flags import Training

v1 = tf.compat.v1

_ADAM = KerasAdam()
"""Keras's default constants, which RAdam uses too."""
_RECTIFY_FROM = 5
_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5


def learning_rate(step: tf.Tensor, options: Training, total_steps: int, floor: float) -> tf.Tensor:
    """Returns the learning rate.

    `step` is the number of updates already made, as float64. `floor` is the fraction of the base rate to which cosine
    annealing falls.
    """
    base, progress = options.learning_rate, tf.minimum(step / total_steps, 1)
    match options.scheduler:
        case "poly":
            rate = (base - options.end_learning_rate) * (1 - progress) ** 0.9 + options.end_learning_rate
        case "cosine":
            rate = base * _half_cosine(progress)
        case "cosine_annealing":
            position = step / options.cosine_annealing_first_cycle_steps + 1
            # The cycles are counted, since a logarithm can round down at the very start of a cycle.
            cycle = tf.reduce_sum(tf.cast(position >= [2.0**power for power in range(1, 63)], tf.float64))
            decay = 1.0 if options.cosine_annealing_peak_decay is None else options.cosine_annealing_peak_decay
            peak = tf.constant(decay, tf.float64) ** cycle
            rate = base * (
                floor + (1 - floor) * peak * _half_cosine(position / tf.constant(2, tf.float64) ** cycle - 1)
            )
        case _:
            rate = base
    return tf.cast(rate, tf.float32)


def _half_cosine(progress: tf.Tensor) -> tf.Tensor:
    return (1 + tf.cos(math.pi * progress)) / 2


class Optimizer(v1.train.Optimizer):  # type: ignore[misc, name-defined]
    """Keras's SGD or Adam, or RAdam, with optional Lookahead, as a TF1 optimizer with the slots of NVIDIA's trainer.

    Everything that depends on the number of updates is computed from `step`, so the slots are the only state.
    """

    def __init__(self, options: Training, rate: tf.Tensor, step: tf.Tensor) -> None:
        super().__init__(use_locking=False, name=options.optimizer)
        self._options = options
        self._rate = rate
        self._count = step + 1
        self._powers = list(_ADAM.powers(self._count))
        self._factors = self._rectification() if options.optimizer == "radam" else ()

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            for slot in ("momentum",) if self._options.optimizer == "sgd" else _ADAM.SLOTS:
                self._zeros_slot(variable, slot, slot)
            if self._options.lookahead:
                self._get_or_make_slot(variable, variable.initial_value, "slow", "slow")

    def _resource_apply_dense(self, grad: tf.Tensor, handle: Any) -> Any:
        update = {"sgd": self._sgd, "adam": self._adam, "radam": self._radam}[self._options.optimizer](grad, handle)
        if not self._options.lookahead:
            return update
        with tf.control_dependencies([update]):
            slow, fast = self.get_slot(handle, "slow"), handle.read_value()
            is_due = tf.equal(self._count % _LOOKAHEAD_STEPS, 0)
            moved = slow + _LOOKAHEAD_SHARE * (fast - slow)
            return tf.group(slow.assign(tf.where(is_due, moved, slow)), handle.assign(tf.where(is_due, moved, fast)))

    def _sgd(self, gradient: tf.Tensor, variable: Any) -> Any:
        velocity = self.get_slot(variable, "momentum").handle
        return tf.raw_ops.ResourceApplyKerasMomentum(
            var=variable.handle, accum=velocity, lr=self._rate, grad=gradient, momentum=self._options.momentum
        )

    def _adam(self, gradient: tf.Tensor, variable: Any) -> Any:
        slots = [self.get_slot(variable, name) for name in _ADAM.SLOTS]
        return _ADAM.apply(variable, gradient, slots=slots, rate=self._rate, powers=self._powers)

    def _radam(self, gradient: tf.Tensor, variable: Any) -> Any:
        is_rectified, rectifier, first_bias, second_bias = self._factors
        m, v = self.get_slot(variable, "m"), self.get_slot(variable, "v")
        first = _ADAM.beta_1 * m + (1 - _ADAM.beta_1) * gradient
        second = _ADAM.beta_2 * v + (1 - _ADAM.beta_2) * tf.square(gradient)
        scale = tf.where(is_rectified, rectifier / (tf.sqrt(second / second_bias) + _ADAM.epsilon), 1.0)
        return tf.group(m.assign(first), v.assign(second), variable.assign_sub(self._rate * scale * first / first_bias))

    def _rectification(self) -> tuple[tf.Tensor, ...]:
        """Returns whether RAdam rectifies this step, the rectifier, and the two bias corrections.

        See Liu et al., arXiv:1908.03265, algorithm 2.
        """
        longest = 2 / (1 - _ADAM.beta_2) - 1
        length = longest - 2 * self._count * self._powers[1] / (1 - self._powers[1])
        rectifier = tf.sqrt(tf.abs((length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)))
        return length >= _RECTIFY_FROM, *(tf.cast(x, tf.float32) for x in (rectifier, *(1 - p for p in self._powers)))
