"""Variants of Adam."""

from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.opt.updates import averaged_rows, fused_update, like, update_average


class _Adam(tf.train.AdamOptimizer):
    """Adam with the arguments that it had in 1.15."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _with_slots(self, var: Any) -> dict[str, Any]:
        return {"var": var, "m": self.get_slot(var, "m"), "v": self.get_slot(var, "v")}

    def _create_moments(self, var_list: list[Any]) -> None:
        for var in var_list:
            for slot in ("m", "v"):
                self._zeros_slot(var, slot, self._name)

    def _settings(self) -> dict[str, Any]:
        return {"lr": self._lr_t, "beta1": self._beta1_t, "beta2": self._beta2_t, "epsilon": self._epsilon_t}

    def _descend(self, var: Any, indices: Any, direction: Any, mean_square: Any) -> Any:
        rate, epsilon, power1, power2 = like(var, self._lr_t, self._epsilon_t, *self._get_beta_accumulators())
        unbiased_rate = rate * tf.sqrt(1 - power2) / (1 - power1)
        step = unbiased_rate * direction / (tf.sqrt(mean_square) + epsilon)
        return tf.scatter_sub(var, indices, step, self._use_locking)

    def _write_moments(self, var: Any, indices: Any, **rows: Any) -> list[Any]:
        return [tf.scatter_update(self.get_slot(var, slot), indices, rows[slot], self._use_locking) for slot in rows]


class LazyAdamOptimizer(_Adam):
    """Adam that updates only the rows of a variable and of its moments that a sparse gradient touches."""

    def _apply_sparse_shared(self, grad: Any, var: Any, indices: Any, scatter_add: Any) -> Any:
        beta1, beta2 = like(var, self._beta1_t, self._beta2_t)
        m = averaged_rows(self.get_slot(var, "m"), indices, grad, beta1)
        v = averaged_rows(self.get_slot(var, "v"), indices, tf.square(grad), beta2)
        return tf.group(self._descend(var, indices, m, v), *self._write_moments(var, indices, m=m, v=v))


class NadamOptimizer(_Adam):
    """Adam with Nesterov's momentum."""

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        power1, power2 = self._get_beta_accumulators()
        numbers = {"beta1_power": power1, "beta2_power": power2, **self._settings()}
        return fused_update(
            "ApplyAdam", self._with_slots(var), grad, numbers, use_locking=self._use_locking, use_nesterov=True
        )

    _resource_apply_dense = _apply_dense

    def _apply_sparse_shared(self, grad: Any, var: Any, indices: Any, scatter_add: Any) -> Any:
        beta1, beta2 = like(var, self._beta1_t, self._beta2_t)
        m = update_average(self.get_slot(var, "m"), indices, grad, beta1, self._use_locking)
        v = update_average(self.get_slot(var, "v"), indices, tf.square(grad), beta2, self._use_locking)
        return tf.group(self._descend(var, indices, beta1 * m + (1 - beta1) * grad, v))


class AdaMaxOptimizer(_Adam):
    """Adam that divides by a decaying maximum of the gradient's size."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def _create_slots(self, var_list: list[Any]) -> None:
        self._create_non_slot_variable(self._beta1, "beta1_power", min(var_list, key=lambda var: var.name))
        self._create_moments(var_list)

    def _beta1_power(self) -> Any:
        with tf.init_scope():
            graph = None if tf.executing_eagerly() else tf.get_default_graph()
            return self._get_non_slot_variable("beta1_power", graph)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        numbers = {"beta1_power": self._beta1_power(), **self._settings()}
        return fused_update("ApplyAdaMax", self._with_slots(var), grad, numbers, use_locking=self._use_locking)

    _resource_apply_dense = _apply_dense

    def _apply_sparse_shared(self, grad: Any, var: Any, indices: Any, scatter_add: Any) -> Any:
        rate, beta1, beta2, epsilon, power = like(var, *self._settings().values(), self._beta1_power())
        m = averaged_rows(self.get_slot(var, "m"), indices, grad, beta1)
        v = tf.maximum(beta2 * tf.gather(self.get_slot(var, "v"), indices), tf.abs(grad))
        moved = tf.scatter_sub(var, indices, rate / (1 - power) * m / (v + epsilon), self._use_locking)
        return tf.group(moved, *self._write_moments(var, indices, m=m, v=v))

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        power = self._beta1_power()
        with tf.control_dependencies(update_ops), tf.colocate_with(power):
            return tf.group(power.assign(power * self._beta1_t, use_locking=self._use_locking), name=name_scope)


class AdamGSOptimizer(_Adam):
    """Adam that corrects its bias by the global step, and so keeps no powers of the betas."""

    def __init__(
        self,
        global_step: Any = 0,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        self._global_step = global_step

    def _create_slots(self, var_list: list[Any]) -> None:
        self._create_moments(var_list)

    def _prepare(self) -> None:
        super()._prepare()
        steps = tf.cast(self._global_step + 1, tf.float32)
        self._powers = (self._beta1_t**steps, self._beta2_t**steps)

    def _get_beta_accumulators(self) -> tuple[Any, Any]:
        return self._powers

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return tf.group(update_ops, name=name_scope)


class LazyAdamGSOptimizer(AdamGSOptimizer, LazyAdamOptimizer):
    """Lazy Adam that corrects its bias by the global step."""
