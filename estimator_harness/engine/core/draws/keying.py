"""Makes the random draws of a graph a function of a seed, a count of runs and the state of its iterators."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws import interception
from estimator_harness.engine.core.draws.keys import Keys
from estimator_harness.engine.core.draws.start_up import take_off_the_counter


class Draws:
    """The count from which a graph's draws are keyed. Each `session.run` that needs a draw advances it by one."""

    def __init__(self, interceptor: interception.Interceptor) -> None:
        self._interceptor = interceptor
        self._keys = interceptor.keys
        self._start = 0

    @property
    def is_used(self) -> bool:
        """Whether any draw of the finished graph depends on the count."""
        return self._keys.counter is not None and bool(self._keys.step_key.consumers())

    def keyed_by(self, key: tf.Tensor) -> contextlib.AbstractContextManager[None]:
        """Returns a context, for use in a dataset's function, whose draws follow from the given pair of integers.

        The pair takes the place of the element's running number, the epoch, the input's seed and the rank.
        """
        return self._keys.given(key)

    def finish(self) -> None:
        """Completes the graph. Call it after the last random op is made, and before a session runs the graph."""
        self._keys.close_loops()
        if self._keys.counter is not None:
            originals = self._interceptor.originals
            take_off_the_counter(
                self._keys, {op: make for op, make in originals.items() if op.graph is self._keys.graph}
            )

    def start_at(self, session: Any, count: int) -> None:
        self._start = count
        if self._keys.counter is not None:
            self._keys.counter.write(session, count)

    def count(self, session: Any) -> int:
        """Returns the count that the next run will draw from."""
        return self._start if self._keys.counter is None else self._keys.counter.read(session)


@contextlib.contextmanager
def key_draws(
    graph: tf.Graph, *, seed: int, rank: int = 0, input_seed: int, input_rank: int | None = None
) -> Iterator[Draws]:
    """Replaces the random ops that are added to `graph` by stateless ones with the same distribution.

    The initializers of variables stay as they are, and so does every other graph.

    Args:
        graph: The graph that is about to be built.
        seed: The seed of all draws that have none of their own. A graph seed replaces it.
        rank: The number of this process, so that no two processes draw alike.
        input_seed: A further seed for the draws in datasets, and for shuffles that have no seed of their own.
        input_rank: What takes the place of `rank` in datasets, for ranks that must all read the same input.
    """
    interception.install()
    keys = Keys(graph, seed, rank, input_seed, rank if input_rank is None else input_rank)
    interceptor = interception.KEYED_GRAPHS[graph] = interception.Interceptor(keys)
    try:
        yield Draws(interceptor)
    finally:
        interception.KEYED_GRAPHS.pop(graph, None)
