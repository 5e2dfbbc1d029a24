"""Choices among classes as one-hot vectors, and their relaxations, which are also known as Gumbel-softmax."""

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions.util import get_logits_and_probs

from estimator_harness.tf1.contrib.distributions.base import Distribution, positive


class _Choice(Distribution):
    def __init__(self, arguments: dict[str, Any], *, reparameterized: bool) -> None:
        self.logits, self.probs = get_logits_and_probs(
            arguments["logits"], arguments["probs"], multidimensional=True, validate_args=arguments["validate_args"]
        )
        self.event_size = tf.shape(self.logits)[-1]
        super().__init__(arguments, self.logits, 1, reparameterized=reparameterized, dtype=arguments["dtype"])


class OneHotCategorical(_Choice):
    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "OneHotCategorical",
    ) -> None:
        super().__init__(dict(locals()), reparameterized=False)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        classes = tf.random.categorical(tf.reshape(self.logits, [-1, self.event_size]), n, seed=seed)
        return tf.reshape(tf.one_hot(tf.transpose(classes), self.event_size, dtype=self.dtype), self._shape_of_draws(n))

    def _log_prob(self, x: Any) -> Any:
        chosen = tf.stop_gradient(tf.cast(x, self.logits.dtype))
        return tf.reduce_sum(tf.math.multiply_no_nan(tf.nn.log_softmax(self.logits), chosen), -1)

    def _entropy(self) -> Any:
        return -tf.reduce_sum(self.probs * tf.nn.log_softmax(self.logits), -1)

    def _mode(self) -> Any:
        mode = tf.one_hot(tf.argmax(self.logits, -1), self.event_size, dtype=self.dtype)
        return tf.ensure_shape(mode, self.logits.shape)

    def _variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def _covariance(self) -> Any:
        return tf.matrix_diag(self.probs) - self.probs[..., :, None] * self.probs[..., None, :]


class ExpRelaxedOneHotCategorical(_Choice):
    """Draws the logarithms of relaxed one-hot vectors, which do not underflow as the vectors themselves do."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "ExpRelaxedOneHotCategorical",
    ) -> None:
        super().__init__(dict(locals()), reparameterized=True)
        self.temperature = positive(tf.cast(temperature, self.dtype), validate_args)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        gumbel = -tf.log(-tf.log(self._uniform_above_zero(n, seed)))
        return tf.nn.log_softmax((self.logits + gumbel) / self.temperature[..., None])

    def _log_prob(self, x: Any) -> Any:
        classes = tf.cast(self.event_size, self.dtype)
        terms = tf.nn.log_softmax(self.logits - self.temperature[..., None] * x)
        return tf.reduce_sum(terms, -1) + tf.lgamma(classes) + (classes - 1) * tf.log(self.temperature)


class RelaxedOneHotCategorical(Distribution):
    """Draws vectors that add up to 1, that can be differentiated, and that near one-hot as the temperature falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedOneHotCategorical",
    ) -> None:
        arguments = dict(locals())
        self.distribution = ExpRelaxedOneHotCategorical(temperature, logits, probs, dtype, validate_args)
        super().__init__(arguments, self.distribution.logits, event_rank=1, reparameterized=True, dtype=dtype)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.exp(self.distribution.sample(n, seed))

    def _log_prob(self, x: Any) -> Any:
        logarithms = tf.log(x)
        return self.distribution.log_prob(logarithms) - tf.reduce_sum(logarithms, -1)


@tf.distributions.RegisterKL(OneHotCategorical, OneHotCategorical)
def _divergence(p: OneHotCategorical, q: OneHotCategorical, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_categorical_categorical"):
        log_p, log_q = tf.nn.log_softmax(p.logits), tf.nn.log_softmax(q.logits)
        return tf.reduce_sum(tf.exp(log_p) * (log_p - log_q), -1)
