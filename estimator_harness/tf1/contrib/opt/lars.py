"""Layer-wise adaptive rate scaling (You, Gitman and Ginsburg, 2017)."""

from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.opt.updates import fused_update, like


class LARSOptimizer(tf.train.MomentumOptimizer):
    """Momentum with a rate for each variable. Sparse gradients, and names in `skip_list`, get plain momentum."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Sequence[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        if momentum < 0 or weight_decay < 0:
            raise ValueError(f"Neither momentum ({momentum}) nor weight_decay ({weight_decay}) may be negative.")
        super().__init__(learning_rate, momentum, name=name, use_nesterov=use_nesterov)
        self._weight_decay, self._eeta, self._epsilon, self._skip_list = weight_decay, eeta, epsilon, skip_list

    def compute_lr(self, grad: Any, var: Any) -> tuple[Any, Any]:
        """Returns the variable's own learning rate, and its gradient with the weight decay."""
        (rate,) = like(var, self._learning_rate_tensor)
        if any(part in var.name for part in self._skip_list or ()):
            return rate, grad
        size, slope = tf.norm(var), tf.norm(grad)
        trust = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
        return tf.where((size > 0) & (slope > 0), rate * trust, rate), grad + self._weight_decay * var

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        rate, grad = self.compute_lr(grad, var)
        variables = {"var": var, "accum": self.get_slot(var, "momentum")}
        # The slot gathers steps that are already scaled, so the kernel must not scale them again.
        numbers = {"lr": 1.0, "momentum": self._momentum_tensor}
        return fused_update("ApplyMomentum", variables, rate * grad, numbers, use_nesterov=self._use_nesterov)

    _resource_apply_dense = _apply_dense
