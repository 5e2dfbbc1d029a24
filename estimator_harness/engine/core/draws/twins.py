"""Builds, for each stateful random op, stateless ops that have the same distribution.

A twin takes a key and the op's inputs and attributes, under their names in `tf.raw_ops`, and returns the op's outputs.
"""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws import candidates, fractional_pooling

Twin = Callable[..., Any]


def twin_of(op_type: str, arguments: Mapping[str, Any]) -> Twin | None:
    """Returns the twin of an op, or `None` if the op does not draw or must stay as it is."""
    if op_type in candidates.SAMPLERS:
        return candidates.twin_of(op_type, arguments)
    if op_type in fractional_pooling.POOLS:
        return fractional_pooling.twin_of(op_type, arguments)
    return _TWINS.get(op_type)


def _same_arguments(stateless_op: Callable[..., Any]) -> Twin:
    return lambda key, **arguments: stateless_op(seed=key, **arguments)


def _gamma(key: tf.Tensor, shape: Any, alpha: Any) -> tf.Tensor:
    return tf.raw_ops.StatelessRandomGammaV2(shape=_for_each(shape, alpha), seed=key, alpha=alpha)


def _poisson(key: tf.Tensor, shape: Any, rate: Any, dtype: Any = None) -> tf.Tensor:
    rate = tf.convert_to_tensor(rate)
    return tf.raw_ops.StatelessRandomPoisson(
        shape=_for_each(shape, rate), seed=key, lam=rate, dtype=dtype or rate.dtype
    )


def _for_each(shape: Any, parameters: Any) -> tf.Tensor:
    """Returns the shape that holds `shape` samples for each of the parameters."""
    shape, parameters = tf.convert_to_tensor(shape, dtype_hint=tf.int32), tf.convert_to_tensor(parameters)
    return tf.concat([shape, tf.shape(parameters, shape.dtype)], 0)


def _truncated_normal(key: tf.Tensor, shape: Any, means: Any, stdevs: Any, minvals: Any, maxvals: Any) -> tf.Tensor:
    # The stateful op has parameters for each index of the first axis, and the stateless op for each of the last.
    shape = tf.convert_to_tensor(shape, dtype_hint=tf.int32)
    samples = tf.raw_ops.StatelessParameterizedTruncatedNormal(
        shape=tf.stack([tf.reduce_prod(shape[1:]), shape[0]]),
        seed=key,
        means=means,
        stddevs=stdevs,
        minvals=minvals,
        maxvals=maxvals,
    )
    return tf.stop_gradient(tf.reshape(tf.transpose(samples), shape))


def _shuffle(key: tf.Tensor, value: Any) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    philox_key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=key)
    algorithm = tf.random.Algorithm.PHILOX.value
    return tf.stop_gradient(tf.raw_ops.StatelessShuffle(value=value, key=philox_key, counter=counter, alg=algorithm))


_BOX = _same_arguments(tf.raw_ops.StatelessSampleDistortedBoundingBox)
_TWINS: dict[str, Twin] = {
    "Multinomial": _same_arguments(tf.raw_ops.StatelessMultinomial),
    "ParameterizedTruncatedNormal": _truncated_normal,
    "RandomGamma": _gamma,
    "RandomPoisson": _poisson,
    "RandomPoissonV2": _poisson,
    "RandomShuffle": _shuffle,
    "RandomStandardNormal": _same_arguments(tf.raw_ops.StatelessRandomNormal),
    "RandomUniform": _same_arguments(tf.raw_ops.StatelessRandomUniform),
    "RandomUniformInt": _same_arguments(tf.raw_ops.StatelessRandomUniformInt),
    "SampleDistortedBoundingBox": _BOX,
    "SampleDistortedBoundingBoxV2": _BOX,
    "TruncatedNormal": _same_arguments(tf.raw_ops.StatelessTruncatedNormal),
}
