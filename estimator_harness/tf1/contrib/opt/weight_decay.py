"""Weight decay that is applied to the variables directly, apart from the gradient (Loshchilov and Hutter, 2017)."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import tensorflow.compat.v1 as tf

# Users put the extension before an optimizer of their choice, which is where `super()` then leads.
if TYPE_CHECKING:
    from tensorflow.compat.v1.train import Optimizer as _NextInLine
else:
    _NextInLine = object


class DecoupledWeightDecayExtension(_NextInLine):
    """Shrinks a variable by the share `weight_decay` before each update. The learning rate does not scale it."""

    def __init__(self, weight_decay: Any, **kwargs: Any) -> None:
        self._weight_decay = weight_decay
        self._decay_var_list: Collection[Any] = ()
        super().__init__(**kwargs)

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = tf.train.Optimizer.GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
        decay_var_list: Collection[Any] | None = None,
    ) -> Any:
        if decay_var_list:
            tf.logging.warning(
                "As in TensorFlow 1.15, minimize() decays every variable, whatever decay_var_list holds. "
                "Give the list to apply_gradients() to decay only those."
            )
        return super().minimize(
            loss,
            global_step,
            var_list,
            gate_gradients,
            aggregation_method,
            colocate_gradients_with_ops,
            name,
            grad_loss,
        )

    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Collection[Any] | None = None,
    ) -> Any:
        self._decay_var_list = set(decay_var_list or ())
        return super().apply_gradients(grads_and_vars, global_step=global_step, name=name)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad, var):
            return super()._apply_dense(grad, var)

    def _resource_apply_dense(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad, var):
            return super()._resource_apply_dense(grad, var)

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        with self._after_decay(grad.values, var, grad.indices):
            return super()._apply_sparse(grad, var)

    def _resource_apply_sparse(self, grad: Any, var: Any, indices: Any) -> Any:
        with self._after_decay(grad, var, indices):
            return super()._resource_apply_sparse(grad, var, indices)

    def _after_decay(self, grad: Any, var: Any, rows: Any = None) -> Any:
        if self._decay_var_list and var not in self._decay_var_list:
            return tf.control_dependencies([])
        share = self._call_if_callable(self._weight_decay)
        with tf.control_dependencies([grad]):  # In 1.15 the decay raced the forward pass, so that no two runs agreed.
            if rows is None:
                decayed = var.assign_sub(share * var, self._use_locking)
            else:
                decayed = tf.scatter_sub(var, rows, share * tf.gather(var, rows), self._use_locking)
        return tf.control_dependencies([decayed])


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """Returns a subclass of an optimizer that takes `weight_decay` first, and the other arguments by name."""
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, tf.train.AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        settings = {"learning_rate": learning_rate, "beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(weight_decay, **settings, use_locking=use_locking, name=name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, tf.train.MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        settings = {"learning_rate": learning_rate, "momentum": momentum, "use_nesterov": use_nesterov}
        super().__init__(weight_decay, **settings, use_locking=use_locking, name=name)
