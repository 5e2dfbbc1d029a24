"""The optimizer wrappers behind `params.wrap_optimizer`, which scale the loss and average gradients over replicas."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from estimator_harness.distributed.loss_scale import LossScale
from estimator_harness.distributed.replicas import Replica

v1 = tf.compat.v1

Pairs = list[tuple[Any, tf.Variable]]


def wrapped(optimizer: Any, replica: Replica, scale: LossScale) -> Any:
    """Wraps a TF1 or legacy Keras optimizer so that it scales the loss and averages gradients over the replicas."""
    kind = _WrappedOptimizer if isinstance(optimizer, v1.train.Optimizer) else _WrappedKerasOptimizer
    return kind(optimizer, _Gradients(replica, scale))


class _Gradients:
    """Computes scaled and averaged gradients for both kinds of wrapper."""

    def __init__(self, replica: Replica, scale: LossScale) -> None:
        self._replica = replica
        self.scale = scale
        self.were_computed_here = False

    def computed(self, optimizer: Any, loss: Any, *arguments: Any, **named: Any) -> Pairs:
        self.were_computed_here = True
        scaled = (lambda: self.scale.scaled(loss())) if callable(loss) else self.scale.scaled(loss)
        gradients, variables = zip(*optimizer.compute_gradients(scaled, *arguments, **named), strict=True)
        return list(zip(self.scale.unscaled(self._replica.averaged(gradients)), variables, strict=True))

    def to_apply(self, pairs: Iterable[Any]) -> Pairs:
        """Returns the pairs that have a gradient, averaging any that came from elsewhere, such as `tf.gradients`."""
        gradients, variables = zip(*pairs, strict=True)
        if not self.were_computed_here:
            gradients = tuple(self._replica.averaged_external(gradients))
        return [pair for pair in zip(gradients, variables, strict=True) if pair[0] is not None]


class _WrappedOptimizer(v1.train.Optimizer):  # type: ignore[misc, name-defined]
    def __init__(self, optimizer: Any, gradients: _Gradients) -> None:
        self._optimizer = optimizer
        self._gradients = gradients
        super().__init__(use_locking=False, name=optimizer.get_name())

    def compute_gradients(self, loss: Any, *arguments: Any, **named: Any) -> Pairs:
        return self._gradients.computed(self._optimizer, loss, *arguments, **named)

    def apply_gradients(self, grads_and_vars: Iterable[Any], global_step: Any = None, name: str | None = None) -> Any:
        def apply(pairs: Pairs) -> Any:
            return self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)

        return self._gradients.scale.update(apply, self._gradients.to_apply(grads_and_vars), global_step)

    def get_slot(self, *arguments: Any, **named: Any) -> Any:
        return self._optimizer.get_slot(*arguments, **named)

    def get_slot_names(self) -> Any:
        return self._optimizer.get_slot_names()

    def variables(self) -> Any:
        return self._optimizer.variables()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._optimizer, name)


class _WrappedKerasOptimizer:
    """Wraps a `tf.keras.optimizers.legacy` optimizer, whose `iterations` the `model_fn` sets to the global step."""

    _optimizer: Any
    _gradients: _Gradients

    def __init__(self, optimizer: Any, gradients: _Gradients) -> None:
        vars(self).update(_optimizer=optimizer, _gradients=gradients)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._optimizer, name, value)

    def get_gradients(self, loss: Any, params: Any) -> list[Any]:
        return [gradient for gradient, _ in self._pairs(loss, params)]

    def get_updates(self, loss: Any, params: Any) -> list[Any]:
        return [self.minimize(loss, params)]

    def minimize(self, loss: Any, var_list: Any, name: str | None = None, tape: Any = None) -> Any:
        """Returns the training op. `tape` is ignored, because the graph already records the computation."""
        loss = loss() if callable(loss) else loss
        return self.apply_gradients(self._pairs(loss, var_list() if callable(var_list) else var_list), name)

    def apply_gradients(self, grads_and_vars: Iterable[Any], name: str | None = None) -> Any:
        def apply(pairs: Pairs) -> Any:
            return self._optimizer.apply_gradients(pairs, name=name)

        return self._gradients.scale.update(apply, self._gradients.to_apply(grads_and_vars), self._optimizer.iterations)

    def _pairs(self, loss: Any, variables: Any) -> Pairs:
        # Only a TF1 optimizer tells the Estimator that the loss is a replica's mean.
        return self._gradients.computed(v1.train.GradientDescentOptimizer(0), loss, var_list=list(variables))
