"""The base of optimizers that change the gradients on their way to another optimizer."""

from typing import Any

import tensorflow.compat.v1 as tf


class WrappedOptimizer(tf.train.Optimizer):
    def __init__(self, optimizer_or_optimizer_fn: Any) -> None:
        super().__init__(use_locking=False, name=type(self).__name__)
        self._inner = optimizer_or_optimizer_fn

    def _get_optimizer(self) -> Any:
        if callable(self._inner):
            self._inner = self._inner()
        return self._inner

    def compute_gradients(self, loss: Any, *arguments: Any, **named: Any) -> Any:
        return self._get_optimizer().compute_gradients(loss, *arguments, **named)

    def get_name(self) -> Any:
        return self._get_optimizer().get_name()

    def get_slot(self, var: Any, name: str) -> Any:
        return self._get_optimizer().get_slot(var, name)

    def get_slot_names(self) -> Any:
        return self._get_optimizer().get_slot_names()

    def variables(self) -> Any:
        return self._get_optimizer().variables()
