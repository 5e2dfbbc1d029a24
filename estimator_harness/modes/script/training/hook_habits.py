"""Tells which of a script's hooks go by the clock, steer the training or look at the folder's files."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from estimator_harness.engine.core.graph_analysis.dataflow import all_inputs, changed_by, reached
from estimator_harness.engine.core.python_state.sources import STEERING_NAMES, names_used, unrepeatable_sources
from estimator_harness.modes.script.journal.effects import is_evaluating

_ON_FILES = {
    *("glob", "iglob", "listdir", "scandir", "iterdir", "walk", "exists", "isfile", "copy", "copy2", "copyfile"),
    *("copytree", "link", "system", "Popen", "check_call", "Glob", "ListDirectory", "Exists", "Copy", "restore"),
    *("NewCheckpointReader", "load_checkpoint", "load_variable", "evaluate", "read_eval_metrics", "summary_iterator"),
}
_ANY_ORDER_EXPORTERS = ("LatestExporter", "FinalExporter")
_EARLY_STOPPING = "_StopOnPredicateHook"


def is_the_scripts(hook: object) -> bool:
    return not type(hook).__module__.startswith(("tensorflow", "estimator_harness"))


def looks_at_files(hooks: Iterable[Any], listeners: Iterable[Any]) -> bool:
    """Returns whether something may read a checkpoint's files at once, so that its save must be waited for."""
    own = [hook for hook in hooks if is_the_scripts(hook)]
    is_a_saver = any(isinstance(hook, tf.compat.v1.train.CheckpointSaverHook) for hook in own)
    return is_a_saver or not all(map(is_evaluating, listeners)) or bool(names_used(own) & _ON_FILES)


def goes_by_the_clock(hook: object) -> bool:
    return any(timer._every_secs for timer in _timers_of(hook)) or bool(
        is_the_scripts(hook) and unrepeatable_sources([hook])
    )


def clock_reasons(hooks: Sequence[Any], saving_hook: Any) -> list[str]:
    """Returns the ways in which the clock decides the weights or the exports, each with the setting that ends it."""
    listeners = saving_hook._listeners if saving_hook else []
    saves_by_time = bool(saving_hook) and goes_by_the_clock(saving_hook)
    evaluations = [listener._evaluator._eval_spec for listener in listeners if is_evaluating(listener)]
    evaluates_by_time = any(saves_by_time or spec.throttle_secs for spec in evaluations)
    fix = "set save_checkpoints_steps and throttle_secs=0"
    reasons = []
    for hook in hooks:
        is_early_stopping = type(hook).__name__ == _EARLY_STOPPING
        steers = is_the_scripts(hook) and _can_steer(hook)
        if is_early_stopping and goes_by_the_clock(hook):
            reasons.append("early stopping goes by the clock (set run_every_secs=None and run_every_steps)")
        elif steers and goes_by_the_clock(hook):
            reasons.append(steers_by_the_clock(hook))
        elif (is_early_stopping and evaluates_by_time) or (
            steers and (saves_by_time or evaluates_by_time) and names_used([hook]) & _ON_FILES
        ):
            reasons.append(f"the clock decides which checkpoints {type(hook).__name__.strip('_')} sees ({fix})")
    if saves_by_time:
        reasons += [steers_by_the_clock(each) for each in listeners if is_the_scripts(each) and _can_steer(each)]
    if evaluates_by_time:
        kinds = (type(exporter).__name__ for spec in evaluations for exporter in spec.exporters)
        choosy = [kind for kind in kinds if kind not in _ANY_ORDER_EXPORTERS]
        reasons += [f"the clock decides which checkpoints {kind} sees ({fix})" for kind in choosy]
    return reasons


def steers_by_the_clock(hook: object) -> str:
    return f"{type(hook).__name__} steers the training at moments that the clock decides"


def delay_timers(owners: Iterable[Any], seconds: float) -> None:
    """Moves the timers of hooks and listeners on, so that the time between two launches does not count."""
    for timer in {timer for owner in owners for timer in _timers_of(owner)}:
        if timer._last_triggered_time is not None:
            timer._last_triggered_time += seconds


def _timers_of(owner: object) -> list[Any]:
    return [each for each in _attributes(owner) if isinstance(each, tf.compat.v1.train.SecondOrStepTimer)]


def _can_steer(hook: object) -> bool:
    held = [item for each in _attributes(hook) for item in (each if isinstance(each, list | tuple) else [each])]
    ops = [getattr(each, "op", each) for each in held if isinstance(each, tf.Operation) or tf.is_symbolic_tensor(each)]
    writers = (op for op in reached(ops, all_inputs) if "/Assign" not in op.name or op in ops)
    return bool(names_used([hook]) & STEERING_NAMES) or any(True for op in writers for _ in changed_by(op))


def _attributes(owner: object) -> list[Any]:
    return list(getattr(owner, "__dict__", {}).values())
