"""Distributions that are made of others."""

import abc
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.distributions.util import gen_new_seed

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.distributions.base import Distribution


class Independent(Distribution):
    """Counts the last axes of a batch as part of the event. By default, those are all but the first."""

    def __init__(
        self,
        distribution: Any,
        reinterpreted_batch_ndims: Any = None,
        validate_args: bool = False,
        name: str | None = None,
    ) -> None:
        name = name or f"Independent{distribution.name}"
        arguments = dict(locals(), allow_nan_stats=distribution.allow_nan_stats)
        self.distribution = distribution
        self.reinterpreted_batch_ndims = moved = _axes_to_move(distribution, reinterpreted_batch_ndims)
        super().__init__(
            arguments,
            _blank_draw(distribution),
            moved + _event_rank(distribution),
            reparameterized=distribution.reparameterization_type == tf.distributions.FULLY_REPARAMETERIZED,
            dtype=distribution.dtype,
        )
        del self._parameters["allow_nan_stats"]

    def _summed(self, values: Any) -> Any:
        return tf.reduce_sum(values, tf.range(-self.reinterpreted_batch_ndims, 0))

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self.distribution.sample(n, seed)

    def _log_prob(self, x: Any) -> Any:
        return self._summed(self.distribution.log_prob(x))

    def _entropy(self) -> Any:
        return self._summed(self.distribution.entropy())

    def _mean(self) -> Any:
        return self.distribution.mean()

    def _mode(self) -> Any:
        return self.distribution.mode()

    def _stddev(self) -> Any:
        return self.distribution.stddev()

    def _variance(self) -> Any:
        return self.distribution.variance()


class _Mixture(Distribution):
    """Draws from one of several components, which a categorical distribution chooses."""

    def __init__(self, arguments: dict[str, Any], choice: Any, component: Any, draw: Any, count: int | None) -> None:
        if not choice.logits.shape[-1:].is_compatible_with([count]):
            raise ValueError(f"There are {count} components, but the mixture's logits are {choice.logits.shape}.")
        self._choice, self._event_rank = choice, _event_rank(component)
        self._component_axis = -1 - self._event_rank
        super().__init__(arguments, draw, self._event_rank, reparameterized=False, dtype=component.dtype)

    @abc.abstractmethod
    def _of_components(self, statistic: str) -> Any:
        """Returns a statistic of each component, along the axis before the event's."""

    @abc.abstractmethod
    def _of_components_at(self, method: str, x: Any) -> Any:
        """Returns a method's result for each component, along the last axis."""

    def _weighted(self, weights: Any, values: Any) -> Any:
        weights = tf.cast(weights, values.dtype)[(..., *[None] * self._event_rank)]
        return tf.reduce_sum(weights * values, self._component_axis)

    def _chosen(self, draws: Any, n: Any, seed: int | None) -> Any:
        return self._weighted(tf.one_hot(self._choice.sample(n, seed), tf.shape(self._choice.logits)[-1]), draws)

    def _mixed_logarithms(self, method: str, x: Any) -> Any:
        return tf.reduce_logsumexp(self._of_components_at(method, x) + tf.nn.log_softmax(self._choice.logits), -1)

    def _log_prob(self, x: Any) -> Any:
        return self._mixed_logarithms("log_prob", x)

    def _log_cdf(self, x: Any) -> Any:
        return self._mixed_logarithms("log_cdf", x)

    def _mean(self) -> Any:
        return self._weighted(self._choice.probs, self._of_components("mean"))

    def _offsets(self) -> Any:
        return self._of_components("mean") - tf.expand_dims(self._mean(), self._component_axis)

    def _variance(self) -> Any:
        return self._weighted(self._choice.probs, self._of_components("variance") + tf.square(self._offsets()))


class Mixture(_Mixture):
    """Mixes a list of distributions. Every component is drawn from, as `use_static_graph` asked for in 1.15."""

    def __init__(
        self,
        cat: Any,
        components: Sequence[Any],
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        use_static_graph: bool = False,
        name: str = "Mixture",
    ) -> None:
        arguments = dict(locals())
        self.cat, self.components, self.num_components = cat, list(components), len(components)
        super().__init__(arguments, cat, components[0], _blank_draw(components[0]), len(components))

    def entropy_lower_bound(self, name: str = "entropy_lower_bound") -> Any:
        with self._name_scope(name):
            return tf.reduce_sum(self.cat.probs * tf.stack([each.entropy() for each in self.components], -1), -1)

    def _of_components(self, statistic: str) -> Any:
        return tf.stack([getattr(each, statistic)() for each in self.components], self._component_axis)

    def _of_components_at(self, method: str, x: Any) -> Any:
        return tf.stack([getattr(each, method)(x) for each in self.components], -1)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        own_seed, draws = seed, []
        for component in self.components:
            own_seed = gen_new_seed(own_seed, "mixture")
            draws.append(component.sample(n, own_seed))
        return self._chosen(tf.stack(draws, self._component_axis), n, seed)


class MixtureSameFamily(_Mixture):
    """Mixes the distributions along the last axis of a batch."""

    def __init__(
        self,
        mixture_distribution: Any,
        components_distribution: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MixtureSameFamily",
    ) -> None:
        arguments = dict(locals())
        self.mixture_distribution, self.components_distribution = mixture_distribution, components_distribution
        draw = tf.reduce_sum(_blank_draw(components_distribution), -1 - _event_rank(components_distribution))
        count = tf.dimension_value(components_distribution.batch_shape[-1])
        super().__init__(arguments, mixture_distribution, components_distribution, draw, count)

    def _of_components(self, statistic: str) -> Any:
        return getattr(self.components_distribution, statistic)()

    def _of_components_at(self, method: str, x: Any) -> Any:
        return getattr(self.components_distribution, method)(tf.expand_dims(x, self._component_axis))

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        draws = self.components_distribution.sample(n, gen_new_seed(seed, "mixture"))
        is_shared = self._choice.batch_shape.rank == 0  # Then one choice serves the whole batch.
        shape = tf.concat([[n], tf.ones_like(self.batch_shape_tensor())], 0) if is_shared else n
        return self._chosen(draws, shape, seed)

    def _covariance(self) -> Any:
        if self._event_rank != 1:
            raise NotImplementedError("Only a distribution over vectors has a covariance.")
        offsets = self._offsets()
        around_mean = self._of_components("covariance") + offsets[..., :, None] * offsets[..., None, :]
        return tf.reduce_sum(self._choice.probs[..., None, None] * around_mean, -3)


def _blank_draw(distribution: Any) -> Any:
    shape = tf.concat([distribution.batch_shape_tensor(), distribution.event_shape_tensor()], 0)
    return tf.ensure_shape(tf.zeros(shape), distribution.batch_shape.concatenate(distribution.event_shape))


def _event_rank(distribution: Any) -> int:
    if distribution.event_shape.rank is None:
        raise Unsupported(f"The rank of the events of {distribution.name} must be known when the graph is built.")
    return int(distribution.event_shape.rank)


def _axes_to_move(distribution: Any, wanted: Any) -> int:
    rank = distribution.batch_shape.rank
    count = tf.get_static_value(wanted) if wanted is not None or rank is None else max(rank - 1, 0)
    if count is None:
        raise Unsupported("Independent needs a reinterpreted_batch_ndims that is known when the graph is built.")
    if rank is not None and count > rank:
        raise ValueError(f"reinterpreted_batch_ndims is {count}, but the batch has only {rank} axes.")
    return int(count)


@tf.distributions.RegisterKL(Independent, Independent)
def _divergence(p: Independent, q: Independent, name: str | None = None) -> Any:
    if not p.event_shape.is_compatible_with(q.event_shape):
        raise ValueError(f"Events of the shapes {p.event_shape} and {q.event_shape} cannot be compared.")
    return p._summed(tf.distributions.kl_divergence(p.distribution, q.distribution, name=name))
