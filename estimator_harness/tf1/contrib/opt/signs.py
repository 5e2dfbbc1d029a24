"""Optimizers that step further where a gradient's sign agrees with that of its average (Bello and others, 2017)."""

import abc
import math
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.opt.updates import like, update_average

_Schedule = Callable[[Any], Any]


class _SignOptimizer(tf.train.Optimizer, abc.ABC):
    def __init__(
        self, learning_rate: Any, beta: Any, sign_decay_fn: _Schedule | None, use_locking: bool, name: str
    ) -> None:
        super().__init__(use_locking, name)
        self._lr, self._beta, self._sign_decay_fn = learning_rate, beta, sign_decay_fn

    @abc.abstractmethod
    def _gain(self, agreement: Any) -> Any:
        """Returns the factor for a step, from an agreement between -1 and 1."""

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, name: str | None = None) -> Any:
        self._sign_decay = self._sign_decay_fn(global_step) if self._sign_decay_fn else 1.0
        return super().apply_gradients(grads_and_vars, global_step, name)

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            self._zeros_slot(var, "m", self._name)

    def _step(self, grad: Any, var: Any, average: Any) -> Any:
        rate, decay = like(var, self._lr, self._sign_decay)
        return rate * self._gain(decay * tf.sign(grad) * tf.sign(average)) * grad

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        slot, (beta,) = self.get_slot(var, "m"), like(var, self._beta)
        average = beta * slot + (1 - beta) * grad
        moved = var.assign_sub(self._step(grad, var, average), self._use_locking)
        return tf.group(moved, slot.assign(average, self._use_locking))

    _resource_apply_dense = _apply_dense

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        return self._resource_apply_sparse(grad.values, var, grad.indices)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        (beta,) = like(var, self._beta)
        average = update_average(self.get_slot(var, "m"), indices, grad, beta, self._use_locking)
        return tf.group(tf.scatter_sub(var, indices, self._step(grad, var, average), self._use_locking))


class AddSignOptimizer(_SignOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.1,
        alpha: Any = 1.0,
        beta: Any = 0.9,
        sign_decay_fn: _Schedule | None = None,
        use_locking: bool = False,
        name: str = "AddSignOptimizer",
    ) -> None:
        super().__init__(learning_rate, beta, sign_decay_fn, use_locking, name)
        self._alpha = alpha

    def _gain(self, agreement: Any) -> Any:
        return tf.cast(self._alpha, agreement.dtype) + agreement


class PowerSignOptimizer(_SignOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: Any = 0.9,
        sign_decay_fn: _Schedule | None = None,
        use_locking: bool = False,
        name: str = "PowerSignOptimizer",
    ) -> None:
        super().__init__(learning_rate, beta, sign_decay_fn, use_locking, name)
        self._log_base = math.log(base)

    def _gain(self, agreement: Any) -> Any:
        return tf.exp(self._log_base * agreement)
