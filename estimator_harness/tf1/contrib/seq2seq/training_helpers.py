"""The helpers that feed a decoder the true sequence, all of the time or some of it."""

from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops.rnn import _transpose_batch_time

from estimator_harness.tf1.contrib.seq2seq.arguments import embedding_function, tensor_of_rank
from estimator_harness.tf1.contrib.seq2seq.helpers import SizedHelper, unless_all
from estimator_harness.tf1.contrib.seq2seq.sampling import bernoulli_sample, categorical_sample

_NOT_SAMPLED = -1


def unstack_ta(inp: Any) -> Any:
    """Returns a `TensorArray` of a tensor's rows."""
    return tf.TensorArray(inp.dtype, tf.shape(inp)[0], element_shape=inp.shape[1:]).unstack(inp)


class TrainingHelper(SizedHelper):
    """Feeds the given inputs. Its sample is the likeliest token."""

    def __init__(self, inputs: Any, sequence_length: Any, time_major: bool = False, name: str | None = None) -> None:
        with tf.name_scope(name, "TrainingHelper"):
            self._inputs = tf.convert_to_tensor(inputs, name="inputs")
            self._sequence_length = tensor_of_rank(sequence_length, (1,), "sequence_length")
            self._batch_size = tf.size(self._sequence_length)
            steps = _by_time(self._inputs, time_major)
            self._input_tas, self._zero_inputs = unstack_ta(steps), tf.zeros_like(steps[0, :])

    @property
    def inputs(self) -> Any:
        return self._inputs

    @property
    def sequence_length(self) -> Any:
        return self._sequence_length

    def initialize(self, name: str | None = None) -> Any:
        with tf.name_scope(name, "TrainingHelperInitialize"):
            return self._finished_and_inputs_at(0)

    # Subclasses call these two with the positional arguments of 1.15, which are not those of `Helper`.
    def sample(self, time: Any, outputs: Any, name: str | None = None, **_unused: Any) -> Any:  # type: ignore[override]
        with tf.name_scope(name, "TrainingHelperSample"):
            return tf.argmax(outputs, -1, output_type=tf.int32)

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, name: str | None = None, **_unused: Any
    ) -> Any:
        with tf.name_scope(name, "TrainingHelperNextInputs"):
            return (*self._finished_and_inputs_at(time + 1), state)

    def _finished_and_inputs_at(self, time: Any) -> tuple[Any, Any]:
        def read() -> Any:
            return tf.nest.map_structure(lambda array: array.read(time), self._input_tas)

        finished = self._sequence_length <= time
        return finished, unless_all(finished, read, self._zero_inputs)


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """By chance, feeds a row the embedding of a drawn token. The sample of the other rows is -1."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        embedding: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        with tf.name_scope(name, "ScheduledEmbeddingSamplingWrapper"):
            super().__init__(inputs, sequence_length, time_major, name)
            self._embedding_fn = embedding_function(embedding)
            self._sampling_probability = tensor_of_rank(sampling_probability, (0, 1), "sampling_probability")
            self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:  # type: ignore[override]
        with tf.name_scope(name, "ScheduledEmbeddingTrainingHelperSample"):
            chosen = _chosen_rows(self._sampling_probability, self.batch_size, self._scheduling_seed)
            tokens = categorical_sample(outputs, seed=self._seed)
            return tf.where(chosen, tokens, tf.fill([self.batch_size], _NOT_SAMPLED))

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        with tf.name_scope(name, "ScheduledEmbeddingTrainingHelperNextInputs"):
            finished, true_inputs, state = super().next_inputs(time=time, outputs=outputs, state=state, name=name)

            def mixed() -> Any:
                rows = _indices_of(sample_ids > _NOT_SAMPLED)
                return tf.tensor_scatter_update(true_inputs, rows, self._embedding_fn(tf.gather_nd(sample_ids, rows)))

            return finished, unless_all(finished, mixed, true_inputs), state


class ScheduledOutputTrainingHelper(TrainingHelper):
    """By chance, feeds a row its own output. The sample is 1 for such a row and 0 for the others."""

    def __init__(
        self,
        inputs: Any,
        sequence_length: Any,
        sampling_probability: Any,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Callable[[Any], Any] | None = None,
        auxiliary_inputs: Any = None,
        name: str | None = None,
    ) -> None:
        with tf.name_scope(name, "ScheduledOutputTrainingHelper"):
            self._sampling_probability = tensor_of_rank(sampling_probability, (0, 1), "sampling_probability")
            self._seed, self._next_inputs_fn = seed, next_inputs_fn
            self._auxiliary_input_tas = None
            if auxiliary_inputs is not None:
                auxiliary = tf.convert_to_tensor(auxiliary_inputs, name="auxiliary_inputs")
                self._auxiliary_input_tas = unstack_ta(_by_time(auxiliary, time_major))
                inputs = tf.concat([inputs, auxiliary], -1)
            super().__init__(inputs, sequence_length, time_major, name)

    def sample(self, time: Any, outputs: Any, state: Any, name: str | None = None) -> Any:  # type: ignore[override]
        with tf.name_scope(name, "ScheduledOutputTrainingHelperSample"):
            return tf.cast(_chosen_rows(self._sampling_probability, self.batch_size, self._seed), tf.int32)

    def next_inputs(  # type: ignore[override]
        self, time: Any, outputs: Any, state: Any, sample_ids: Any, name: str | None = None
    ) -> Any:
        with tf.name_scope(name, "ScheduledOutputTrainingHelperNextInputs"):
            finished, true_inputs, state = super().next_inputs(time=time, outputs=outputs, state=state, name=name)
            rows = _indices_of(tf.cast(sample_ids, tf.bool))
            inputs = tf.cond(
                tf.reduce_all(finished) | tf.equal(tf.size(rows), 0),
                lambda: true_inputs,
                lambda: tf.tensor_scatter_update(true_inputs, rows, self._fed_back(outputs, rows, time + 1)),
            )
            return finished, inputs, state

    def _fed_back(self, outputs: Any, rows: Any, time: Any) -> Any:
        inputs = tf.gather_nd(outputs, rows)
        if self._next_inputs_fn is not None:
            inputs = self._next_inputs_fn(inputs)
        if self._auxiliary_input_tas is None:
            return inputs
        return tf.concat([inputs, tf.gather_nd(self._auxiliary_input_tas.read(time), rows)], -1)


def _by_time(inputs: Any, time_major: bool) -> Any:
    return inputs if time_major else _transpose_batch_time(inputs)


def _chosen_rows(probability: Any, batch_size: Any, seed: int | None) -> Any:
    return bernoulli_sample(tf.broadcast_to(probability, [batch_size]), dtype=tf.bool, seed=seed)


def _indices_of(mask: Any) -> Any:
    """Returns the indices of the true elements as int32. With int64, `gather_nd` has no gradient within a `cond`."""
    return tf.cast(tf.where(mask), tf.int32)
