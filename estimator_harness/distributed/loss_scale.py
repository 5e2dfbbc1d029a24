"""Scales a loss, so that its gradients do not vanish in float16."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.distributed.replicas import times

v1 = tf.compat.v1

_COLLECTION = ("estimator_harness", "loss_scales")  # A string key would be written to exported graphs.
_NAME = re.compile(r"(current_loss_scale|good_steps)(_\d+)?")
_DEFAULT_INITIAL_SCALE = 2.0**15
_STEPS_TO_DOUBLE = 2000

Stored = Callable[[str], Any]
"""A function that returns a variable's value in the checkpoint being resumed, by name, or None if it is absent."""


class LossScale:
    """Multiplies a loss by a scale and divides its gradients by it. In this base class, the scale is fixed."""

    def __init__(self, value: Any = 1) -> None:
        self._value = value

    def scaled(self, loss: Any) -> Any:
        return loss if _is_one(self._value) else times(loss, self._value)

    def unscaled(self, gradients: Sequence[Any]) -> list[Any]:
        return [each if _is_one(self._value) else times(each, 1 / self._value) for each in gradients]

    def update(self, apply: Callable[[Any], Any], pairs: Sequence[Any], step: Any) -> Any:
        """Returns the training op. `apply(pairs)` must update the weights and increment `step`, unless that is None."""
        return apply(pairs)


class DynamicLossScale(LossScale):
    """A loss scale that halves after an overflow and doubles after 2,000 steps without one.

    A step whose gradients overflow leaves the weights unchanged. Unlike with TensorFlow's dynamic loss scale, it still
    advances the global step. The two variables are local, so that no `Saver` expects them in an older checkpoint; the
    harness's snapshots add them.
    """

    def __init__(self, ceiling: float | None, number: int, stored: Stored) -> None:
        suffix = f"_{number}" if number else ""
        self._ceiling = float(ceiling or tf.float32.max)
        start = min(stored(f"current_loss_scale{suffix}") or ceiling or _DEFAULT_INITIAL_SCALE, self._ceiling)
        self._scale = _variable(f"current_loss_scale{suffix}", float(start), tf.float32)
        self._good_steps = _variable(f"good_steps{suffix}", stored(f"good_steps{suffix}") or 0, tf.int64)
        self._are_finite: list[tf.Tensor] = []
        super().__init__(self._scale.read_value() + 0)
        with v1.get_default_graph().name_scope(None):
            v1.summary.scalar("loss_scale", self._value)

    def unscaled(self, gradients: Sequence[Any]) -> list[Any]:
        """Returns the unscaled gradients, or zeros after an overflow so that clipping and histograms do not fail."""
        values = (getattr(each, "values", each) for each in gradients if each is not None)
        # An overflow at the lowest scale is divergence, and must reach the weights to be reported.
        is_usable = tf.reduce_all([tf.reduce_all(tf.math.is_finite(each)) for each in values]) | (self._value <= 1)
        self._are_finite.append(is_usable)
        factor = tf.where(is_usable, 1 / self._value, 0.0)
        return [times(each, factor, tf.math.multiply_no_nan) for each in gradients]

    def update(self, apply: Callable[[Any], Any], pairs: Sequence[Any], step: Any) -> Any:
        scope = v1.get_default_graph().get_name_scope()

        def on_all_replicas(strategy: tf.distribute.Strategy, pairs: Any, is_finite: Any) -> Any:
            def take_step() -> Any:
                # The outer name scope keeps the optimizer's variables from being named after the branch.
                with v1.get_default_graph().name_scope(f"{scope}/" if scope else None):
                    return tf.group(
                        strategy.experimental_local_results(strategy.extended.call_for_each_replica(apply, (pairs,)))
                    )

            def skip_step() -> Any:
                return tf.no_op() if step is None else tf.group(step.assign_add(1, read_value=False))

            is_good = tf.reduce_all(strategy.experimental_local_results(is_finite))
            return tf.group(tf.cond(is_good, take_step, skip_step), self._adjust(is_good))

        is_finite = tf.reduce_all(self._are_finite or True)
        return tf.distribute.get_replica_context().merge_call(on_all_replicas, (pairs, is_finite))

    def _adjust(self, is_good: tf.Tensor) -> Any:
        good_steps = tf.where(is_good, self._good_steps + 1, tf.zeros([], tf.int64))
        doubles = good_steps >= _STEPS_TO_DOUBLE
        factor = tf.where(is_good, tf.where(doubles, 2.0, 1.0), 0.5)
        return [
            self._scale.assign(tf.clip_by_value(self._value * factor, 1.0, self._ceiling), read_value=False),
            self._good_steps.assign(good_steps % _STEPS_TO_DOUBLE, read_value=False),
        ]


def loss_scale_variables() -> dict[str, tf.Variable]:
    """Returns the loss-scale variables of the default graph, by their names in a checkpoint."""
    return dict(v1.get_collection(_COLLECTION))


def is_loss_scale(name: str) -> bool:
    """Returns whether a name in a checkpoint is that of a loss-scale variable."""
    return bool(_NAME.fullmatch(name))


def _variable(name: str, value: Any, dtype: tf.DType) -> tf.Variable:
    with tf.init_scope():
        variable = v1.Variable(
            value,
            name=name,
            dtype=dtype,
            trainable=False,
            collections=[v1.GraphKeys.LOCAL_VARIABLES],
            use_resource=True,
        )
        v1.add_to_collection(_COLLECTION, (name, variable))
    return variable


def _is_one(value: Any) -> bool:
    return not tf.is_tensor(value) and value == 1
