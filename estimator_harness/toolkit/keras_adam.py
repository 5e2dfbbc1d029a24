"""Keras's Adam update, for use inside a TF1 optimizer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True)
class KerasAdam:
    """The update rule of Keras's Adam, for a subclass of `tf.compat.v1.train.Optimizer` to call.

    TF1's Adam keeps the powers of the two betas in variables. Keras computes them from the number of updates, so the
    slots `m` and `v` are its only state, and training can continue from the slots of a Keras checkpoint.
    """

    SLOTS: ClassVar[tuple[str, str]] = ("m", "v")
    """The names of the slots that the optimizer must create, filled with zeros, for each variable."""

    beta_1: float = 0.9
    """The decay rate of the gradient's moving average."""
    beta_2: float = 0.999
    """The decay rate of the squared gradient's moving average."""
    epsilon: float = 1e-7
    """The constant that is added to the denominator."""

    def powers(self, count: Any) -> Iterator[Any]:
        """Yields `beta_1 ** count` and `beta_2 ** count` as float64 tensors.

        Args:
            count: The number of updates including the current one, as a float64 tensor.
        """
        import tensorflow as tf

        return (tf.constant(beta, tf.float64) ** count for beta in (self.beta_1, self.beta_2))

    def apply(self, variable: Any, gradient: Any, *, slots: Sequence[Any], rate: Any, powers: Sequence[Any]) -> Any:
        """Returns the op that updates one variable and its slots.

        Args:
            variable: A float32 resource variable.
            gradient: The variable's dense gradient.
            slots: The variable's slots, in the order of `SLOTS`.
            rate: The learning rate.
            powers: The two values of `powers()`, as float32 or float64.
        """
        import tensorflow as tf

        return tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=slots[0].handle,
            v=slots[1].handle,
            beta1_power=tf.cast(powers[0], tf.float32),
            beta2_power=tf.cast(powers[1], tf.float32),
            lr=rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
