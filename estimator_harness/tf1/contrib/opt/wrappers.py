"""Optimizers that add something to another optimizer."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.variables import PartitionedVariable
from tensorflow.python.training.saving.saveable_object_util import op_list_to_dict


class MovingAverageOptimizer(tf.train.Optimizer):
    """Keeps a moving average of each variable that another optimizer trains."""

    def __init__(
        self, opt: Any, average_decay: Any = 0.9999, num_updates: Any = None, sequential_update: bool = True
    ) -> None:
        super().__init__(use_locking=False, name="MovingAverage")
        self._optimizer, self._sequential_update = opt, sequential_update
        self._ema = tf.train.ExponentialMovingAverage(average_decay, num_updates)
        self._partners: dict[str, str] = {}

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        pairs = list(grads_and_vars)
        trained = [var for grad, var in pairs if grad is not None]
        step = self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)
        with tf.control_dependencies([step] if self._sequential_update else []):
            averaging = self._ema.apply(trained)
        averages = {var.op.name: self._ema.average(var).op.name for var in trained}
        self._partners = averages | {average: var for var, average in averages.items()}
        return tf.group(step, averaging, name="train_with_avg")

    def swapping_saver(self, var_list: Any = None, name: str = "swapping_saver", **kwargs: Any) -> Any:
        """Returns a saver that stores each average under its variable's name, and the other way round."""
        if not self._partners:
            raise RuntimeError("There are no averages to swap before minimize() or apply_gradients() is called.")
        saved = tf.global_variables() if var_list is None else var_list
        saved = saved if isinstance(saved, dict) else op_list_to_dict(saved, convert_variable_to_tensor=False)
        sliced = {key: list(each) for key, each in saved.items() if isinstance(each, list | PartitionedVariable)}
        by_name = saved | {part.op.name: part for parts in sliced.values() for part in parts}

        def swapped(own_name: str) -> Any:
            partner = self._partners.get(own_name, own_name)
            if partner not in by_name:
                raise ValueError(f"{own_name} is swapped with {partner}, so var_list must hold both.")
            return by_name[partner]

        swaps = {
            key: [swapped(part.op.name) for part in sliced[key]] if key in sliced else swapped(key) for key in saved
        }
        return tf.train.Saver(swaps, name=name, **kwargs)


class MultitaskOptimizerWrapper:
    """Makes an optimizer leave a variable and its slots alone in a step whose gradient for it is all zeros."""

    def __init__(self, opt: Any) -> None:
        if not isinstance(opt, tf.train.Optimizer):
            raise TypeError(f"Only a tf.train.Optimizer can be wrapped, not {opt!r}.")
        self._opt = opt
        for update in ("_apply_dense", "_apply_sparse", "_resource_apply_dense", "_resource_apply_sparse"):
            setattr(opt, update, functools.partial(_unless_zero, getattr(opt, update)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opt, name)


def _unless_zero(update: Callable[..., Any], grad: Any, *others: Any) -> Any:
    values = grad.values if isinstance(grad, tf.IndexedSlices) else grad
    return tf.cond(tf.count_nonzero(values) > 0, lambda: tf.group(update(grad, *others)), tf.no_op)


def clip_gradients_by_global_norm(
    gradients_variables: Iterable[tuple[Any, Any]], clip_norm: Any = 20.0
) -> tuple[list[tuple[Any, Any]], Any]:
    """Returns the pairs with their gradients clipped, and the norm before the clipping."""
    gradients, variables = zip(*gradients_variables, strict=True)
    clipped, norm = tf.clip_by_global_norm(gradients, clip_norm)
    return list(zip(clipped, variables, strict=True)), norm
