"""Captures what a call does to the script's own objects, so that a launch that passes over the call can repeat that."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_harness.engine.core.python_state.tracking import PythonState, generator_digest
from estimator_harness.hardware import seeding
from estimator_harness.modes.script.journal.call import Call
from estimator_harness.modes.script.process.own_handlers import handled_signal
from estimator_harness.tf1.patches import estimator_running as private

_EVALUATING_LISTENER = "_NewCheckpointListenerForEvaluate"
_EVALUATOR_FIELDS = ("_previous_ckpt_path", "_is_final_export_triggered")


class Effects:
    """Follows the objects that a call's functions, hooks and listeners can reach, from now on.

    Args:
        call: The call.
        hooks: The hooks to follow. The default is those that the script passed.
        listeners: The saving listeners to follow. The default is those that the script passed.
        step_functions: The Python functions that the call's steps run.
        input_functions: The functions that run ahead of the steps, if the call is under way. They and the `input_fn`
            are then left out, since the input's position covers them.
    """

    def __init__(
        self,
        call: Call,
        hooks: Iterable[Any] | None = None,
        listeners: Iterable[Any] | None = None,
        step_functions: Iterable[Any] = (),
        input_functions: Iterable[Any] | None = None,
    ) -> None:
        listeners = call.listeners if listeners is None else list(listeners)
        self._model_dir = os.fsdecode(call.estimator.model_dir)
        self._evaluating = [listener for listener in listeners if is_evaluating(listener)]
        specs = [listener._evaluator._eval_spec for listener in self._evaluating]
        roots = {
            "model_fn": call.estimator._model_fn,
            "params": call.estimator._params,
            "input_fn": call.input_fn if input_functions is None else None,
            "hooks": call.hooks if hooks is None else list(hooks),
            "listeners": [listener for listener in listeners if not is_evaluating(listener)],
            "evaluation": [[spec.input_fn, list(spec.hooks)] for spec in specs],
            "functions": list(step_functions),
        }
        self._roots = roots
        self.state = PythonState(roots, apart_from=[*self._evaluating, *(input_functions or ())])

    def check_generators(self, details: dict[str, Any]) -> list[str]:
        """Notes the script's own generator objects in a call's details, and says if they differ from those noted."""
        digest = generator_digest(self._roots)
        is_same = details.setdefault("own_generators", digest) == digest
        return [] if is_same else ["a random generator of the script's own has another state than before this launch"]

    def capture(self) -> dict[str, Any]:
        """Returns the effects so far as plain data."""
        changes, unsaved = self.state.changes(), list(self.state.unsaved)
        if signal := handled_signal():
            changes, unsaved = {}, [f"the script's objects were not saved after its own handler of {signal} had run"]
        return {
            "objects": changes,
            "unsaved": unsaved,
            "generators": seeding.generator_states(),
            "model_dir": self._model_dir,
            "evaluating": [_state_of(listener) for listener in self._evaluating],
        }

    def repeat(self, captured: Mapping[str, Any]) -> list[str]:
        """Gives the script's objects the captured state, and returns why that falls short, if it does."""
        for listener, state in zip(self._evaluating, captured["evaluating"], strict=False):
            _set_state(listener, moved(state, captured["model_dir"], self._model_dir))
        self.state.apply(captured["objects"])
        seeding.set_generator_states(captured["generators"])
        return list(dict.fromkeys([*captured["unsaved"], *self.state.unsaved]))


def is_evaluating(listener: object) -> bool:
    """Returns whether a listener is the one through which `train_and_evaluate` evaluates and exports."""
    return type(listener).__name__ == _EVALUATING_LISTENER


def moved(value: Any, old_folder: str, folder: str) -> Any:
    """Returns plain data with each path within `old_folder` changed to the same path within `folder`."""
    if isinstance(value, dict):
        return {key: moved(item, old_folder, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [moved(item, old_folder, folder) for item in value]
    old, new = (f"{path.rstrip('/')}/" for path in (old_folder, folder))
    if isinstance(value, str) and value.startswith(old):
        return new + value.removeprefix(old)
    if isinstance(value, bytes) and value.startswith(os.fsencode(old)):
        return os.fsencode(new) + value.removeprefix(os.fsencode(old))
    return value


def _state_of(listener: Any) -> dict[str, Any]:
    timer = getattr(listener, "_timer", None)  # The listener makes it when the session begins.
    result = listener.eval_result
    return {
        "result": result and [result.status, result.metrics and dict(result.metrics), result.checkpoint_path],
        "exports": listener.export_results
        and [each if isinstance(each, str | bytes) else None for each in listener.export_results],
        "evaluator": {name: getattr(listener._evaluator, name) for name in _EVALUATOR_FIELDS},
        "session": timer and [listener._is_first_run, timer._last_triggered_step, timer._last_triggered_time],
    }


def _set_state(listener: Any, state: Mapping[str, Any]) -> None:
    listener.eval_result = state["result"] and private.EvalResult(*state["result"])
    listener.export_results = state["exports"]
    vars(listener._evaluator).update(state["evaluator"])
    if state["session"] and (timer := getattr(listener, "_timer", None)):
        listener._is_first_run, timer._last_triggered_step, timer._last_triggered_time = state["session"]
