"""The logistic distribution, and its image under the sigmoid."""

import math
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions.util import get_logits_and_probs

from estimator_harness.tf1.contrib.distributions.base import Distribution, positive


class Logistic(Distribution):
    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str = "Logistic"
    ) -> None:
        arguments = dict(locals())
        self.loc = tf.convert_to_tensor(loc)
        self.scale = positive(scale, validate_args, self.loc.dtype)
        super().__init__(arguments, self.loc + self.scale, event_rank=0, reparameterized=True)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.loc + self.scale * _logit(self._uniform_above_zero(n, seed))

    def _log_prob(self, x: Any) -> Any:
        return self._log_cdf(x) + self._log_survival_function(x) - tf.log(self.scale)

    def _cdf(self, x: Any) -> Any:
        return tf.sigmoid((x - self.loc) / self.scale)

    def _log_cdf(self, x: Any) -> Any:
        return tf.log_sigmoid((x - self.loc) / self.scale)

    def _survival_function(self, x: Any) -> Any:
        return tf.sigmoid((self.loc - x) / self.scale)

    def _log_survival_function(self, x: Any) -> Any:
        return tf.log_sigmoid((self.loc - x) / self.scale)

    def _entropy(self) -> Any:
        return self._for_whole_batch(tf.log(self.scale) + 2)

    def _mean(self) -> Any:
        return self._for_whole_batch(self.loc)

    def _mode(self) -> Any:
        return self._mean()

    def _stddev(self) -> Any:
        return self._for_whole_batch(self.scale * (math.pi / math.sqrt(3)))


class RelaxedBernoulli(Distribution):
    """A differentiable distribution between 0 and 1, whose samples approach those ends as the temperature falls."""

    def __init__(
        self,
        temperature: Any,
        logits: Any = None,
        probs: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "RelaxedBernoulli",
    ) -> None:
        arguments = dict(locals())
        self.logits, self.probs = get_logits_and_probs(logits, probs, validate_args=validate_args)
        self.temperature = positive(temperature, validate_args, self.logits.dtype)
        self.distribution = Logistic(self.logits / self.temperature, 1 / self.temperature)
        super().__init__(arguments, self.distribution.loc, event_rank=0, reparameterized=True)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return tf.sigmoid(self.distribution.sample(n, seed))

    def _log_prob(self, x: Any) -> Any:
        return self.distribution.log_prob(_logit(x)) - tf.log(x) - tf.log1p(-x)

    def _log_cdf(self, x: Any) -> Any:
        return self.distribution.log_cdf(_logit(x))

    def _log_survival_function(self, x: Any) -> Any:
        return self.distribution.log_survival_function(_logit(x))


def _logit(share: Any) -> Any:
    return tf.log(share) - tf.log1p(-share)
