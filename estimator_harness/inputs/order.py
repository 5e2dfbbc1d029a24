"""Data order and random keys, as pure functions of the seed and the step."""

import enum
import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

from estimator_harness.api.sources import Shard


class Stream(enum.Enum):
    """The independent random streams derived from the run's seed. Changing a value changes every run."""

    ORDER = "order"
    TRAIN_EXAMPLES = "train examples"
    EVAL_EXAMPLES = "eval examples"
    NETWORK = "network"
    NETWORK_EXAMPLES = "network examples"
    GRAPH = "graph"


def stream_seed(seed: int, stream: Stream) -> int:
    """Returns a stream's 63-bit seed. Paired with a step or a position, it is the key of a stateless random op."""
    return int.from_bytes(hashlib.sha256(f"{seed} {stream.value}".encode()).digest()[:8], "big") >> 1


class ExampleOrder:
    """The order of training examples: an endless sequence that joins a fresh permutation for each epoch."""

    def __init__(self, count: int, batch_size: int, seed: int) -> None:
        self._count = count
        self._batch_size = batch_size
        self._seed = stream_seed(seed, Stream.ORDER)
        self._permutation = functools.lru_cache(maxsize=2)(self._shuffle)

    def positions(self, step: int, shard: Shard) -> NDArray[np.int64]:
        """Returns the positions in the sequence that `shard` reads to advance from `step` to `step + 1`."""
        part = shard.part_of(self._batch_size)
        return step * self._batch_size + np.arange(part.start, part.stop, dtype=np.int64)

    def examples(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Returns the index of the example at each position of the sequence."""
        epochs, places = np.divmod(positions, self._count)
        indices = np.empty_like(positions)
        for epoch in np.unique(epochs):
            indices[epochs == epoch] = self._permutation(int(epoch))[places[epochs == epoch]]
        return indices

    def _shuffle(self, epoch: int) -> NDArray[np.int64]:
        # NumPy guarantees the same sequences in every release for RandomState, but not for Generator.
        return np.random.RandomState([*divmod(self._seed, 2**32), epoch]).permutation(self._count)
