"""Attention mechanisms hold a memory. Called with a query and their state, they return alignments and a new state."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn_cell_impl import _zero_state_tensors

from estimator_harness.tf1.contrib.seq2seq import alignments
from estimator_harness.tf1.contrib.seq2seq.arguments import optional_layer, size_along


class AttentionMechanism:
    @property
    def alignments_size(self) -> Any:
        raise NotImplementedError

    @property
    def state_size(self) -> Any:
        raise NotImplementedError


class BaseAttentionMechanism(AttentionMechanism):
    """Masks a memory, and computes its keys once for all steps."""

    def __init__(
        self,
        query_layer: Any,
        memory: Any,
        probability_fn: Callable[[Any, Any], Any],
        memory_sequence_length: Any = None,
        memory_layer: Any = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str | None = None,
    ) -> None:
        self._query_layer = optional_layer(query_layer, "query_layer")
        self._memory_layer = optional_layer(memory_layer, "memory_layer")
        self.dtype = None if memory_layer is None else memory_layer.dtype
        masked = functools.partial(
            alignments.maybe_mask_score,
            memory_sequence_length=memory_sequence_length,
            score_mask_value=-math.inf if score_mask_value is None else score_mask_value,
        )
        self._probability_fn: Callable[[Any, Any], Any] = lambda score, prev: probability_fn(masked(score), prev)
        with tf.name_scope(name, "BaseAttentionMechanismInit"):
            self._values = alignments.prepare_memory(memory, memory_sequence_length, None, check_inner_dims_defined)
            self._keys = self._values if self.memory_layer is None else self.memory_layer(self._values)
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size, self._alignments_size = size_along(self._keys, 0), size_along(self._keys, 1)

    query_layer = property(lambda self: self._query_layer)
    memory_layer = property(lambda self: self._memory_layer)
    keys = property(lambda self: self._keys)
    values = property(lambda self: self._values)
    batch_size = property(lambda self: self._batch_size)
    alignments_size = property(lambda self: self._alignments_size)
    state_size = property(lambda self: self._alignments_size)

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return _zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: Any, dtype: Any) -> Any:
        return self.initial_alignments(batch_size, dtype)


class LuongAttention(BaseAttentionMechanism):
    """Multiplicative attention (Luong et al., 2015)."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory_layer=projection("memory_layer", num_units, dtype or tf.float32),
            memory=memory,
            memory_sequence_length=memory_sequence_length,
            probability_fn=_of_the_score_alone(probability_fn),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._scale, self._name = num_units, scale, name

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        with tf.variable_scope(None, "luong_attention"):
            score = _multiplicative_score(self, query)
        return _aligned(self, score, state)


class BahdanauAttention(BaseAttentionMechanism):
    """Additive attention (Bahdanau et al., 2015), with weight normalization if asked."""

    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        probability_fn: Callable[[Any], Any] | None = None,
        score_mask_value: Any = None,
        dtype: Any = None,
        custom_key_value_fn: Callable[[Any, Any], Any] | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            query_layer=projection("query_layer", num_units, dtype or tf.float32),
            memory_layer=projection("memory_layer", num_units, dtype or tf.float32),
            memory=memory,
            memory_sequence_length=memory_sequence_length,
            probability_fn=_of_the_score_alone(probability_fn),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units, self._normalize, self._name = num_units, normalize, name

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        with tf.variable_scope(None, "bahdanau_attention"):
            score = _additive_score(self, query)
        return _aligned(self, score, state)


class BaseMonotonicAttentionMechanism(BaseAttentionMechanism):
    """Starts with all attention on the first place of the memory."""

    def initial_alignments(self, batch_size: Any, dtype: Any) -> Any:
        return tf.one_hot(tf.zeros([batch_size], tf.int32), self._alignments_size, dtype=dtype)


class LuongMonotonicAttention(BaseMonotonicAttentionMechanism):
    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        scale: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: Any = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory_layer=projection("memory_layer", num_units, dtype or tf.float32),
            memory=memory,
            memory_sequence_length=memory_sequence_length,
            probability_fn=_monotonic(sigmoid_noise, mode, sigmoid_noise_seed),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units, self._scale, self._score_bias_init, self._name = num_units, scale, score_bias_init, name

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        with tf.variable_scope(None, "luong_monotonic_attention"):
            score = _biased(_multiplicative_score(self, query), self._score_bias_init)
        return _aligned(self, score, state)


class BahdanauMonotonicAttention(BaseMonotonicAttentionMechanism):
    def __init__(
        self,
        num_units: int,
        memory: Any,
        memory_sequence_length: Any = None,
        normalize: bool = False,
        score_mask_value: Any = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: Any = 0.0,
        mode: str = "parallel",
        dtype: Any = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=projection("query_layer", num_units, dtype or tf.float32),
            memory_layer=projection("memory_layer", num_units, dtype or tf.float32),
            memory=memory,
            memory_sequence_length=memory_sequence_length,
            probability_fn=_monotonic(sigmoid_noise, mode, sigmoid_noise_seed),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units, self._normalize, self._name = num_units, normalize, name
        self._score_bias_init = score_bias_init

    def __call__(self, query: Any, state: Any) -> tuple[Any, Any]:
        with tf.variable_scope(None, "bahdanau_monotonic_attention"):
            score = _biased(_additive_score(self, query), self._score_bias_init)
        return _aligned(self, score, state)


def projection(name: str, units: int, dtype: Any) -> Any:
    return tf.layers.Dense(units, use_bias=False, name=name, dtype=dtype)


def _of_the_score_alone(probability_fn: Callable[[Any], Any] | None) -> Callable[[Any, Any], Any]:
    return lambda score, _previous: (probability_fn or tf.nn.softmax)(score)


def _monotonic(noise: float, mode: str, seed: int | None) -> Callable[[Any, Any], Any]:
    return functools.partial(alignments.monotonic_probability_fn, sigmoid_noise=noise, mode=mode, seed=seed)


def _multiplicative_score(mechanism: LuongAttention | LuongMonotonicAttention, query: Any) -> Any:
    gain = tf.get_variable("attention_g", (), query.dtype, tf.ones_initializer()) if mechanism._scale else None
    return alignments.luong_score(query, mechanism._keys, gain)


def _additive_score(mechanism: BahdanauAttention | BahdanauMonotonicAttention, query: Any) -> Any:
    units, dtype = mechanism._num_units, query.dtype
    if mechanism.query_layer is not None:
        query = mechanism.query_layer(query)
    weights = [tf.get_variable("attention_v", [units], dtype)]
    if mechanism._normalize:
        weights.append(tf.get_variable("attention_g", (), dtype, tf.constant_initializer(math.sqrt(1 / units))))
        weights.append(tf.get_variable("attention_b", [units], dtype, tf.zeros_initializer()))
    return alignments.bahdanau_score(query, mechanism._keys, *weights)


def _biased(score: Any, initial_bias: Any) -> Any:
    return score + tf.get_variable("attention_score_bias", dtype=score.dtype, initializer=initial_bias)


def _aligned(mechanism: BaseAttentionMechanism, score: Any, state: Any) -> tuple[Any, Any]:
    """Returns the alignments twice, since those of one step are also the state for the next."""
    found = mechanism._probability_fn(score, state)
    return found, found
