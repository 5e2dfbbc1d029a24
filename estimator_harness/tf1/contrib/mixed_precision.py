"""Loss scaling, which keeps small float16 gradients from becoming zero."""

import abc
from typing import Any

import tensorflow.compat.v1 as tf


class LossScaleManager(abc.ABC):
    @abc.abstractmethod
    def get_loss_scale(self) -> Any:
        """Returns the scale as a float32 scalar."""

    @abc.abstractmethod
    def update_loss_scale(self, finite_grads: Any) -> Any:
        """Returns the op that takes note of whether this step's gradients were all finite."""


class FixedLossScaleManager(LossScaleManager):
    def __init__(self, loss_scale: float) -> None:
        if loss_scale < 1:
            raise ValueError(f"A loss scale cannot be less than 1, as {loss_scale} is.")
        self._loss_scale = tf.convert_to_tensor(loss_scale, tf.float32)

    def get_loss_scale(self) -> Any:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: Any) -> Any:
        return tf.no_op()


class ExponentialUpdateLossScaleManager(LossScaleManager):
    """Raises the scale after a run of finite steps, and lowers it after several non-finite ones, in a row or not."""

    def __init__(
        self,
        init_loss_scale: Any,
        incr_every_n_steps: int,
        decr_every_n_nan_or_inf: int = 2,
        incr_ratio: float = 2,
        decr_ratio: float = 0.8,
    ) -> None:
        self._incr_every_n_steps, self._incr_ratio = incr_every_n_steps, incr_ratio
        self._decr_every_n_nan_or_inf, self._decr_ratio = decr_every_n_nan_or_inf, decr_ratio
        self._loss_scale = tf.Variable(tf.cast(init_loss_scale, tf.float32), trainable=False, name="loss_scale")
        self._num_good_steps = tf.Variable(0, trainable=False, name="good_steps")
        self._num_bad_steps = tf.Variable(0, trainable=False, name="bad_steps")

    def get_loss_scale(self) -> Any:
        return self._loss_scale

    def update_loss_scale(self, finite_grads: Any) -> Any:
        return tf.cond(finite_grads, self._after_good_step, self._after_bad_step)

    def _after_good_step(self) -> Any:
        good, raised = self._num_good_steps + 1, self._loss_scale * self._incr_ratio
        scale = tf.where(tf.is_finite(raised), raised, self._loss_scale)
        return self._rescale_or_count(good >= self._incr_every_n_steps, scale, good, self._num_bad_steps)

    def _after_bad_step(self) -> Any:
        bad, scale = self._num_bad_steps + 1, tf.maximum(self._loss_scale * self._decr_ratio, 1.0)
        return self._rescale_or_count(bad >= self._decr_every_n_nan_or_inf, scale, 0, bad)

    def _rescale_or_count(self, is_due: Any, scale: Any, good: Any, bad: Any) -> Any:
        return tf.group(
            tf.assign(self._loss_scale, tf.where(is_due, scale, self._loss_scale)),
            tf.assign(self._num_good_steps, tf.where(is_due, 0, good)),
            tf.assign(self._num_bad_steps, tf.where(is_due, 0, bad)),
        )


class LossScaleOptimizer(tf.train.Optimizer):
    """Differentiates a scaled loss. A step with a gradient that is not finite is skipped, and is not counted."""

    def __init__(self, opt: Any, loss_scale_manager: LossScaleManager) -> None:
        super().__init__(use_locking=False, name="LossScale")
        self._opt, self._loss_scale_manager = opt, loss_scale_manager

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = tf.train.Optimizer.GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        scale = self._loss_scale_manager.get_loss_scale()
        pairs = self._opt.compute_gradients(
            _times(self._call_if_callable(loss), scale),
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        inverse = tf.reciprocal(scale)
        return [(None if grad is None else _times(grad, inverse), var) for grad, var in pairs]

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        pairs = list(grads_and_vars)
        finite = tf.reduce_all([tf.reduce_all(tf.is_finite(grad)) for grad, _ in pairs if grad is not None])
        step = tf.cond(finite, lambda: self._opt.apply_gradients(pairs, global_step, name), tf.no_op)
        return tf.group(step, self._loss_scale_manager.update_loss_scale(finite))


def _times(value: Any, factor: Any) -> Any:
    """Multiplies a gradient by a factor. A sparse gradient comes out dense, as it did in 1.15."""
    return tf.multiply(value, tf.cast(factor, value.dtype.base_dtype))
