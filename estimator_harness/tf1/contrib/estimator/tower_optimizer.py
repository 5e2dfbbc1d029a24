"""The optimizer of a `model_fn` that is built once for each device. The last tower applies the gradients of all."""

import contextvars
import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.estimator.wrapped_optimizer import WrappedOptimizer


@dataclasses.dataclass
class Towers:
    """The state that the towers of one graph share while they are built."""

    count: int
    averages_losses: bool
    first_scope: Any
    updates: list[list[Any]] = dataclasses.field(default_factory=list)
    """For each tower so far, the gradients and variables of each of its calls to `apply_gradients`."""

    def share_of(self, loss: Any) -> Any:
        return loss / self.count if self.averages_losses and self.count > 1 else loss


under_construction: contextvars.ContextVar[Towers | None] = contextvars.ContextVar("towers", default=None)


class TowerOptimizer(WrappedOptimizer):
    def compute_gradients(self, loss: Any, *arguments: Any, **named: Any) -> Any:
        towers = under_construction.get()
        return super().compute_gradients(towers.share_of(loss) if towers else loss, *arguments, **named)

    def apply_gradients(self, grads_and_vars: Any, global_step: Any = None, **named: Any) -> Any:
        towers = under_construction.get()
        if not towers or towers.count == 1:
            return self._get_optimizer().apply_gradients(grads_and_vars, global_step, **named)
        update = [(gradient, variable) for gradient, variable in grads_and_vars if gradient is not None]
        turn = len(towers.updates[-1])
        towers.updates[-1].append(update)
        if len(towers.updates) < towers.count:
            return tf.group([gradient for gradient, _ in update])
        by_variable: dict[Any, list[Any]] = {}
        for tower in towers.updates:
            for gradient, variable in tower[turn]:
                by_variable.setdefault(variable, []).append(gradient)
        # The optimizer's own variables must have the names that they would have on one device.
        with tf.variable_scope(towers.first_scope), tf.name_scope(""):
            totals = [(_total(gradients, variable.device), variable) for variable, gradients in by_variable.items()]
            return self._get_optimizer().apply_gradients(totals, global_step, **named)


def _total(gradients: Sequence[Any], device: str) -> Any:
    with tf.device(device):
        if not isinstance(gradients[0], tf.IndexedSlices):
            return tf.add_n(gradients)
        rows, places = [each.values for each in gradients], [each.indices for each in gradients]
        return tf.IndexedSlices(tf.concat(rows, 0), tf.concat(places, 0), gradients[0].dense_shape)
