"""The optimizers and learning rate schedules of `efficientnet`."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import tensorflow as tf

from estimator_harness import KerasAdam
from resnet_like.efficientnet.flags import Optimization
from resnet_like.efficientnet.network import is_decayed

v1 = tf.compat.v1

_REFERENCE_BATCH = 128


def learning_rate(
    step: tf.Tensor, options: Optimization, *, batch_size: int, epoch_steps: int, epochs: int, seed: int
) -> tf.Tensor:
    """Returns the learning rate.

    `step` is the number of updates already made, and `batch_size` the global batch size.
    """
    warmup, t = options.lr_warmup_epochs * epoch_steps, tf.cast(step, tf.float64)
    length = max(1, epochs * epoch_steps - warmup)
    since = tf.maximum(t - warmup, 0)
    progress = tf.minimum(since / length, 1)
    share = (1 + tf.cos(math.pi * progress)) / 2
    if options.lr_decay == "exponential":
        period = Fraction(str(options.lr_decay_epochs)) * epoch_steps  # As floats, 1.1 * 100 exceeds 110.
        share = tf.constant(options.lr_decay_rate, tf.float64) ** (since * period.denominator // period.numerator)
    elif options.lr_decay == "linearcosine":  # Bello et al., arXiv:1709.07417. All replicas draw the same noise.
        noise = tf.random.stateless_normal([], tf.stack([tf.constant(seed, tf.int64), step]), dtype=tf.float64)
        share = (1 - progress + noise * tf.sqrt(0.5 / (1 + progress * length) ** 0.55)) * share + 0.001
    peak = options.lr_init * batch_size / _REFERENCE_BATCH
    return tf.cast(peak * tf.where(t < warmup, t / max(1, warmup), share), tf.float32)


class Optimizer(v1.train.Optimizer):  # type: ignore[misc, name-defined]
    """Keras's SGD, RMSprop or Adam, or AdamW, as a TF1 optimizer with the slots of NVIDIA's EfficientNet trainer.

    The slots start at 0, and are the optimizer's only state.
    """

    def __init__(self, options: Optimization, rate: tf.Tensor, step: tf.Tensor) -> None:
        super().__init__(use_locking=False, name=options.optimizer.name)
        self._options = options
        self._rate = rate
        self._adam = KerasAdam(options.beta_1, options.beta_2, options.opt_epsilon)
        self._powers = [tf.cast(power, tf.float32) for power in self._adam.powers(tf.cast(step + 1, tf.float64))]
        velocity = ("momentum",) if options.momentum else ()
        slots_by_optimizer = {"sgd": (), "momentum": velocity, "rmsprop": ("rms", *velocity)}
        self._slot_names = slots_by_optimizer.get(self._name, KerasAdam.SLOTS)

    def _create_slots(self, var_list: Sequence[Any]) -> None:
        for variable in var_list:
            for slot in self._slot_names:
                self._zeros_slot(variable, slot, slot)

    def _resource_apply_dense(self, grad: tf.Tensor, handle: Any) -> Any:
        options, ops, rho = self._options, tf.raw_ops, self._options.decay or 0.9
        common = {"var": handle.handle, "lr": self._rate, "grad": grad}
        slots = [self.get_slot(handle, name) for name in self._slot_names]
        match self._slot_names:
            case ():
                return ops.ResourceApplyGradientDescent(var=handle.handle, alpha=self._rate, delta=grad)
            case ("momentum",):
                return ops.ResourceApplyKerasMomentum(
                    **common, accum=slots[0].handle, momentum=options.momentum, use_nesterov=options.nesterov
                )
            case ("rms",):
                square = rho * slots[0] + (1 - rho) * tf.square(grad)
                change = self._rate * grad / (tf.sqrt(square) + options.opt_epsilon)
                return tf.group(slots[0].assign(square), handle.assign_sub(change))
            case ("rms", "momentum"):
                constants = {"rho": rho, "momentum": options.momentum, "epsilon": options.opt_epsilon}
                return ops.ResourceApplyRMSProp(**common, ms=slots[0].handle, mom=slots[1].handle, **constants)
        with tf.control_dependencies([grad]):
            shrinks = self._name == "adamw" and is_decayed(handle)
            decays = [handle.assign_sub(options.weight_decay * handle.read_value())] if shrinks else []
        with tf.control_dependencies(decays):
            return self._adam.apply(handle, grad, slots=slots, rate=self._rate, powers=self._powers)
