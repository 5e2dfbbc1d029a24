"""The Python state of a workload's own training hooks, and of the functions that its steps call."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.graph_analysis.dataflow import all_inputs, as_operation, changed_by, reached
from estimator_harness.engine.core.input_position.watching import InputPosition
from estimator_harness.engine.core.python_state.sources import STEERING_NAMES, names_used, unrepeatable_sources
from estimator_harness.engine.core.python_state.tracking import PythonState
from estimator_harness.hardware import seeding


class OwnPython:
    """Saves and restores what the hooks and functions have changed since this object was made.

    All of it is saved. Only what can steer the training counts for the guarantee, so a hook may log the time.
    """

    def __init__(
        self, spec: tf.estimator.EstimatorSpec, train_op: Any, position: InputPosition, apart_from: Iterable[object]
    ) -> None:
        hooks = (*spec.training_chief_hooks, *spec.training_hooks)
        own = [hook for hook in hooks if not type(hook).__module__.startswith("estimator_harness.")]
        is_fed = bool(own) and _can_be_fed(train_op)
        self._steering = [*(hook for hook in own if is_fed or _can_steer(hook)), *position.step_functions]
        self._all = _by_name([*own, *position.step_functions])
        apart_from = [*apart_from, *position.input_functions]
        self._state = PythonState(self._all, apart_from=apart_from)
        self._steering_state = PythonState(_by_name(self._steering), apart_from=apart_from)

    @property
    def exists(self) -> bool:
        return bool(self._all)

    @property
    def steers(self) -> bool:
        """Whether the weights may depend on this state."""
        return bool(self._steering)

    def unrepeatable(self) -> list[str]:
        """Returns why the steering may not repeat, as far as its code shows."""
        return unrepeatable_sources(self._steering)

    def unsaved(self) -> list[str]:
        """Returns the steering state that has changed, and that `capture` leaves out."""
        self._steering_state.changes()
        return list(self._steering_state.unsaved)

    def steering_changes(self) -> dict[str, Any]:
        return self._steering_state.changes()

    def capture(self) -> dict[str, Any]:
        return {"changes": self._state.changes(), "generators": seeding.generator_states()}

    def restore(self, captured: Mapping[str, Any]) -> list[str]:
        """Puts a captured state back, and returns what failed, if the weights may depend on it."""
        self._state.apply(captured["changes"])
        seeding.set_generator_states(captured["generators"])
        return list(self._state.unsaved) if self.steers else []


def _by_name(objects: Iterable[Any]) -> dict[str, Any]:
    """Names each object by its kind, so that a further hook of another kind leaves the names as they are."""
    named: dict[str, Any] = {}
    for each in objects:
        name = getattr(each, "__name__", type(each).__name__)
        while name in named:
            name += "'"
        named[name] = each
    return named


def _can_be_fed(train_op: Any) -> bool:
    return any(op.type.startswith("Placeholder") for op in reached([as_operation(train_op)], all_inputs))


def _can_steer(hook: object) -> bool:
    """Returns whether a hook's code can stop the training or set a variable, or holds an op that sets one."""
    held = tf.nest.flatten(list(getattr(hook, "__dict__", {}).values()))
    ops = [getattr(each, "op", each) for each in held if isinstance(each, tf.Operation) or tf.is_symbolic_tensor(each)]
    return bool(names_used([hook]) & STEERING_NAMES) or any(any(changed_by(op)) for op in reached(ops, all_inputs))
