"""Derives the key of a draw from where the graph is being built: in a step, a loop, a function or a dataset.

A key is a pair of 64-bit integers whose arithmetic wraps around. The stateless ops scramble it, so different keys give
independent draws. The count and the turns of loops enter both halves. The place of a function call enters only the
second half, which an op with its own seed ignores.
"""

import contextlib
import hashlib
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws.counter import Counter
from estimator_harness.engine.core.draws.loop_turns import LoopKey
from estimator_harness.tf1.patches import graph_building as internals

UNKEYED_DRAW = "unkeyed_draw"
QUEUE_DRAW = "draw_for_a_queue"
"""Names the stateful ops of queue runners. They repeat when a queue is read forward from its start."""
_LOOP_GRAPHS = (
    internals.control_flow_v2_func_graphs.WhileBodyFuncGraph,
    internals.control_flow_v2_func_graphs.WhileCondFuncGraph,
)
_BRANCH_GRAPH = internals.control_flow_v2_func_graphs.CondBranchFuncGraph


def hashed(*parts: object) -> tuple[int, int]:
    """Returns two 64-bit integers that depend only on the text of `parts`."""
    first, second = struct.unpack("<qq", hashlib.sha256(" ".join(map(str, parts)).encode()).digest()[:16])
    return first, second


def pair(numbers: tuple[int, int]) -> tf.Tensor:
    return tf.constant(numbers, tf.int64)


def enclosing_graphs(graph: tf.Graph) -> list[tf.Graph]:
    """Returns `graph` and the graphs around it, from the inside out."""
    graphs = [graph]
    while isinstance(graphs[-1], internals.FuncGraph):
        graphs.append(graphs[-1].outer_graph)
    return graphs


@contextlib.contextmanager
def building_in(graph: tf.Graph, context: Any = None) -> Iterator[None]:
    """Builds ops in a graph and a 1.x control flow context, free of the control dependencies and devices in force."""
    with contextlib.ExitStack() as stack:
        if tf.compat.v1.get_default_graph() is not graph:
            stack.enter_context(graph.as_default())
        stack.enter_context(graph.control_dependencies(None))
        stack.enter_context(graph.colocate_with(None, ignore_existing=True))
        stack.enter_context(graph.device(None))
        stack.enter_context(graph.name_scope("keyed_draws/"))
        stack.enter_context(_on_the_host(graph))
        graph._set_control_flow_context(context)  # Leaving `control_dependencies(None)` puts the old context back.
        yield


def _on_the_host(graph: tf.Graph) -> Any:
    """Keeps keys off the GPU, from which each stateless op would have to copy its key back."""
    return contextlib.nullcontext() if graph.building_function else graph.device("/device:CPU:0")


class Keys:
    """The keys of one graph, and of the functions that are traced for it."""

    def __init__(self, graph: tf.Graph, seed: int, rank: int, input_seed: int, input_rank: int) -> None:
        self.graph, self.rank, self.input_seed, self.input_rank = graph, rank, input_seed, input_rank
        self.counter: Counter | None = None
        self.dataset_functions: list[tuple[tf.Graph, bool]] = []
        """For each dataset function that is being traced, the graph around it and whether its elements get keys."""
        self.vectorized_maps = 0
        """The number of `vectorized_map` bodies that are being built."""
        self.step_key: Any = None
        self.stand_in: Any = None
        """What a function captures in place of its key, until a call or a dataset supplies the real one."""
        self._seed = seed
        self._places = itertools.count()
        self._function_keys: dict[tf.Graph, tf.Tensor] = {}
        self._given_keys: dict[tf.Graph, tf.Tensor] = {}
        self._loop_keys: dict[Any, LoopKey] = {}

    @property
    def seed(self) -> int:
        """The graph's own seed, or else the caller's."""
        return self._seed if self.graph.seed is None else int(self.graph.seed)

    def for_op(self, op_seed: object = None) -> tf.Tensor:
        """Returns the key of a new random op. Ops with the same `op_seed` get the same key."""
        key = self.here()
        with _on_the_host(tf.compat.v1.get_default_graph()):
            if op_seed is None:
                return key + pair(hashed("op", self.seed, next(self._places)))
            return key * pair((1, 0)) + pair(hashed("seeded op", self.graph.seed, op_seed))

    def for_call(self) -> tf.Tensor:
        """Returns the key of a new call of a function that draws."""
        key = self.here()
        with _on_the_host(tf.compat.v1.get_default_graph()):
            return key + pair((0, hashed("call", next(self._places))[1]))

    def here(self) -> tf.Tensor:
        """Returns a key that differs in each execution of the ops that are being built."""
        if self.vectorized_maps:
            return self.unsaved()  # Only a stateful op is vectorized into a draw for each row.
        graph = tf.compat.v1.get_default_graph()
        return self._of(graph, graph._get_control_flow_context())

    def unsaved(self, name: str = UNKEYED_DRAW, series: int = 0) -> tf.Tensor:
        """Returns a key from a stateful op, which draws afresh anywhere, and which starts again in each session.

        The ops of one series give the same keys, so that the user's ops with one seed still draw alike.
        """
        seed, seed2 = hashed("unsaved", self.seed, self.input_seed, self.rank, series)
        bounds = [tf.constant(bound, tf.int64) for bound in (0, tf.int64.max)]
        attributes = {"seed": tf.compat.v1.AttrValue(i=seed), "seed2": tf.compat.v1.AttrValue(i=seed2)}
        op = tf.compat.v1.get_default_graph().create_op(
            "RandomUniformInt", [tf.constant([2]), *bounds], name=name, attrs=attributes
        )
        return op.outputs[0]

    @contextlib.contextmanager
    def given(self, key: tf.Tensor) -> Iterator[None]:
        graph, before = tf.compat.v1.get_default_graph(), self._given_keys
        self._given_keys = {**before, graph: key}
        try:
            yield
        finally:
            self._given_keys = before

    def close_loops(self) -> None:
        for loop in self._loop_keys.values():
            with building_in(loop.graph, loop.context):
                loop.close()

    def _of(self, graph: tf.Graph, context: Any) -> tf.Tensor:
        loop = context and context.GetWhileContext()
        if loop:
            if loop not in self._loop_keys:
                outer = self._of(graph, loop.outer_context)
                with building_in(graph, loop.outer_context):
                    self._loop_keys[loop] = LoopKey(loop, _spread(outer))
            with building_in(graph, loop):
                return self._loop_keys[loop].current()
        if graph in self._given_keys:
            with building_in(graph):
                return tf.raw_ops.StatelessRandomUniformFullInt(shape=[2], seed=self._given_keys[graph], dtype=tf.int64)
        if graph is self.graph:
            return self._of_step()
        if graph not in self._function_keys:
            self._function_keys[graph] = self._of_function(graph)
        return self._function_keys[graph]

    def _of_step(self) -> tf.Tensor:
        if self.counter is None:
            with building_in(self.graph):
                self.counter = Counter()
                self.step_key = self.counter.taken + pair(hashed("step", self.rank))
        return self.step_key

    def _of_function(self, graph: Any) -> tf.Tensor:
        outer = graph.outer_graph
        if isinstance(graph, (_BRANCH_GRAPH, *_LOOP_GRAPHS)):
            context = outer._get_control_flow_context()
            key = self._of(outer, context)
            with building_in(outer, context):
                key = tf.identity(key) if isinstance(graph, _BRANCH_GRAPH) else _spread(key)
            if isinstance(graph, _BRANCH_GRAPH):
                return key
            with building_in(graph):
                turn = graph.get_operations()[0].outputs[0]  # The first argument of a 2.x loop counts its turns.
                return tf.cast(turn, tf.int64) + key
        if (outer, False) in self.dataset_functions:
            with building_in(graph):
                return self.unsaved()
        if self.stand_in is None:
            with building_in(self.graph):
                self.stand_in = self.unsaved(series=next(self._places))
        with building_in(graph):
            return graph.capture(self.stand_in)


def _spread(key: tf.Tensor) -> tf.Tensor:
    """Returns the key of a loop's first turn. Keys that were close end far apart, which leaves room for the turns."""
    first, second = hashed("loop")
    return key * pair((first | 1, second | 1)) + pair(hashed("first turn"))
