"""Builds a workload's graph so that its draws, its input and its arithmetic repeat."""

import contextlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_harness.api.sources import IndexedSource, Shard, Source
from estimator_harness.base.signatures import accepts_argument
from estimator_harness.engine.core.draws.keying import Draws, key_draws
from estimator_harness.engine.core.input_position.watching import InputPosition, watch_input
from estimator_harness.engine.core.ordering.races import fix_order


class RepeatableGraph(contextlib.ExitStack):
    """Keys the draws of the default graph and watches its input, from `begin` until `finish` or the end of the block.

    An indexed source is a function of the step, so its pipeline is not watched.
    """

    draws: Draws
    position: InputPosition

    def __init__(self, source: Source | None = None, shard: Shard | None = None) -> None:
        super().__init__()
        self.has_position = source is not None and not isinstance(source, IndexedSource)
        """Whether the input is an `input_fn`, whose place a resume must restore."""
        self.unordered: list[str] = []
        """Why the arithmetic of a step may depend on the timing of threads."""
        self._lasting = {"input_fn": source} if self.has_position else {}
        # Ranks that cut their parts from the same batches must shuffle and augment alike.
        self._rank = shard.index if shard and callable(source) and accepts_argument(source, "shard") else 0

    def begin(self, build_input: Callable[[Draws], Any] = lambda draws: None) -> Any:
        """Starts on the default graph, whose seed must be set, and returns the result of `build_input`."""
        self._graph = graph = tf.compat.v1.get_default_graph()
        self.draws = self.enter_context(key_draws(graph, seed=graph.seed, rank=self._rank, input_seed=0))
        indexed = None if self.has_position else build_input(self.draws)
        self.position = self.enter_context(watch_input(graph, occasion=self._rank, lasting=self._lasting))
        return build_input(self.draws) if self.has_position else indexed

    def finish(self, results: Any, train_op: Any = None) -> None:
        """Completes the graph. `results` are the ops and tensors that each step or batch runs."""
        self.draws.finish()
        if self.has_position:
            self.position.finish(train_op)
        self.unordered = fix_order(self._graph, results, may_fuse=not (self.has_position or self.draws.is_used))
        self.close()
