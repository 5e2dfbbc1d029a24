"""Makes the graph of one `train`, `evaluate` or `predict` call repeatable while the Estimator builds it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.draws.keying import Draws, key_draws
from estimator_harness.engine.core.input_position.watching import InputPosition, watch_input
from estimator_harness.engine.core.ordering.races import fix_order
from estimator_harness.engine.core.python_state.tracking import PythonState
from estimator_harness.modes.script.default_seeds import mixed
from estimator_harness.modes.script.kernels import give_cpu_kernels, script_kernels, tuned_for_script

Hook = Any
_LONGEST_ERROR = 120
_waiting = threading.local()
_by_graph: "weakref.WeakKeyDictionary[tf.Graph, RepeatableGraph]" = weakref.WeakKeyDictionary()


class RepeatableGraph:
    """Keys the draws of the next graph that an Estimator builds on this thread, watches its input and orders its ops.

    Args:
        seed: The seed of the draws, unless the script has one of its own.
        occasion: A number that tells this call's input from that of the script's other calls.
        first_count: The count of runs at which the draws start.
        lasting: The script's objects that the input uses, by name.
    """

    graph: tf.Graph
    draws: Draws
    position: InputPosition
    config: tf.compat.v1.ConfigProto
    spec: Any

    def __init__(self, seed: int, occasion: int = 0, first_count: int = 0, lasting: Mapping[str, object] = {}) -> None:
        self.wrap_hooks: Callable[[Sequence[Hook]], list[Hook]] = list
        """Returns the hooks that the session gets in place of the Estimator's."""
        self.when_finished: Callable[[], Sequence[Hook]] = tuple
        """Is called once the graph is complete, but not yet finalized. It returns further hooks, which run last."""
        self.unordered: list[str] = []
        """Why the arithmetic of a step may depend on the timing of threads."""
        self.failures: list[str] = []
        """What the harness failed to do with this graph."""
        self.lasting = lasting
        self._seed, self._occasion, self._first_count = seed, occasion, first_count
        self._contexts = contextlib.ExitStack()

    @contextlib.contextmanager
    def building(self) -> Iterator[None]:
        _waiting.graph = self
        try:
            with self._contexts:
                yield
        finally:
            _waiting.graph = None
            if hasattr(self, "graph"):
                _by_graph.pop(self.graph, None)

    @contextlib.contextmanager
    def attempting(self, task: str) -> Iterator[None]:
        """Turns an error of the harness's own into a reason, since an unusual graph must not end the training."""
        try:
            yield
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".splitlines()[0][:_LONGEST_ERROR]
            self.failures.append(f"the harness could not {task} ({summary})")

    def why_results_vary(self) -> list[str]:
        """Returns why two unbroken runs of the graph may give different results."""
        return [*self.position.varying, *self.unordered, *self.failures] if hasattr(self, "graph") else []

    def _begin(self, graph: tf.Graph) -> None:
        self.graph = graph
        _by_graph[graph] = self
        enter, occasion = self._contexts.enter_context, self._occasion
        enter(script_kernels(graph))
        self.draws = enter(key_draws(graph, seed=self._seed, input_seed=occasion))
        seed = mixed(self._seed, occasion)
        self.position = enter(watch_input(graph, seed=seed, occasion=occasion, lasting=self.lasting))

    def _hooks_for(self, hooks: Sequence[Hook], creator: Any) -> list[Hook]:
        """Returns the session's hooks. The last one finishes the graph, as any other may still add to it."""

        def finish() -> None:
            self._finish(creator)
            # The session is iterating over this list, so it goes on to begin the new hooks.
            is_watched = self.position.is_finished and self.spec.mode != "infer"
            in_session.extend([*(self.position.hooks() if is_watched else ()), *self.when_finished()])

        first, last = tf.compat.v1.train.SessionRunHook(), tf.compat.v1.train.SessionRunHook()
        first.after_create_session = lambda session, coord: self.draws.start_at(session, self._first_count)
        last.begin = finish
        in_session = [first, *self.wrap_hooks(hooks), last]
        return in_session

    def _finish(self, creator: Any) -> None:
        is_training = self.spec.mode == "train"
        with self.attempting("key the random ops"):
            self.draws.finish()
        with self.attempting("follow the input"):
            self.position.finish(self.spec.train_op if is_training else None)
        if not is_training:
            self.position.allow_lasting_changes(PythonState({}), expects_the_end=True)
        with self.attempting("fix the order of the ops"):
            self.unordered = fix_order(self.graph, _results_of(self.spec))
        self.config = creator._config = tuned_for_script(creator._config)
        # Predictions are to equal those of an export, and the other tasks of a cluster do not have the kernels.
        if self.spec.mode != "infer" and not creator._master:
            with self.attempting("load its CPU kernels"):
                give_cpu_kernels(_results_of(self.spec), self.config)


def begin_graph(graph: tf.Graph) -> None:
    """Is told of each graph that an Estimator begins."""
    if waiting := getattr(_waiting, "graph", None):
        _waiting.graph = None
        waiting._begin(graph)


def note_spec(spec: Any) -> None:
    """Is told what each `model_fn` has returned. If one calls another, the outer one is last."""
    if building := _by_graph.get(tf.compat.v1.get_default_graph()):
        building.spec = spec


def hooks_for_session(hooks: Sequence[Hook] | None, creator: Any) -> Sequence[Hook] | None:
    """Is told of each monitored session that is about to start, and returns the hooks to give it."""
    graph = tf.compat.v1.get_default_graph()
    if graph not in _by_graph or not hasattr(_by_graph[graph], "spec"):
        return hooks
    return _by_graph.pop(graph)._hooks_for(hooks or (), creator)


def _results_of(spec: Any) -> Any:
    if spec.mode == "train":
        return [spec.train_op, spec.loss]
    if spec.mode == "eval" and spec.loss is not None:
        return [spec.loss, *map(_update_of, spec.eval_metric_ops.values())]
    return spec.predictions


def _update_of(metric: Any) -> Any:
    return metric[1] if isinstance(metric, tuple) else list(metric.updates)
