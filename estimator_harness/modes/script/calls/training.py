"""Makes a script's `train` call: it passes over a finished one, continues a cut one, and otherwise starts it."""

from typing import Any

import tensorflow as tf

from estimator_harness.modes.script.calls.ledger import NestedCalls
from estimator_harness.modes.script.calls.training_loop import START, TrainingLoop
from estimator_harness.modes.script.default_seeds import mixed
from estimator_harness.modes.script.journal import checkpoint_list, metric_rows
from estimator_harness.modes.script.journal.call import Call
from estimator_harness.modes.script.journal.effects import Effects
from estimator_harness.modes.script.journal.entries import Entry
from estimator_harness.modes.script.journal.script_folder import ScriptFolder
from estimator_harness.modes.script.preemption import Preemption
from estimator_harness.modes.script.process.own_handlers import handled_signal
from estimator_harness.modes.script.training.repeatable_graph import RepeatableGraph
from estimator_harness.run_folder import metrics, resume_points


def train(
    call: Call, folder: ScriptFolder, entry: Entry | None, seed: int, nested: NestedCalls, preemption: Preemption
) -> bool:
    """Returns whether the call has finished. It has not if the script has stopped it early because of a signal."""
    effects = Effects(call)
    if entry and entry.outcome:
        reasons = [*entry.outcome["not_exact"], *effects.check_generators(entry.details)]
        for reason in (*reasons, *effects.repeat(entry.outcome["effects"])):
            folder.lower(reason)
        folder.pass_over()
        return True
    is_cut = entry is not None
    if entry and entry.text != call.text and not folder.has_shown_checkpoints:
        # The script may have worked out its `steps` from the folder's files, so they count from the present step.
        entry.details["counts_from"] = checkpoint_list.step_of(folder.path, folder.listed())
    entry = folder.start(call)
    for reason in effects.check_generators(entry.details):
        folder.lower(reason)
    entry.details.setdefault("metrics_size", entry.metrics_size)
    first_count = max(entry.step, folder.place.last_detail("draws") or 0)
    lasting = {"input_fn": call.input_fn, "params": call.estimator._params}
    graph = RepeatableGraph(seed, mixed(entry.step, folder.index), first_count, lasting)
    loop = TrainingLoop(call, folder, entry, graph, nested, preemption)
    length = _continue_cut_call(call, folder, entry, loop) if is_cut else {}
    with loop.running(), graph.building():
        call.run(**length)
    listed = folder.listed()
    step = checkpoint_list.step_of(folder.path, listed)
    if handled_signal() and loop.was_stopped_by_a_hook and step != _last_step(call, entry):
        return False
    outcome = {"latest": listed.latest, "step": step, "draws": loop.draw_count}
    folder.finish(entry, {**outcome, "not_exact": loop.not_exact, "effects": effects.capture()})
    return True


def _last_step(call: Call, entry: Entry) -> int | None:
    steps = call.arguments.get("steps")
    return call.arguments.get("max_steps") if steps is None else entry.details.get("counts_from", entry.step) + steps


def _continue_cut_call(call: Call, folder: ScriptFolder, entry: Entry, loop: TrainingLoop) -> dict[str, Any]:
    """Tells the loop where to continue, and returns the arguments that make the call end where it was going to."""
    listed = folder.listed()
    step = checkpoint_list.step_of(folder.path, listed)
    point = resume_points.read(folder.path, step) if listed.latest != entry.checkpoints.latest else None
    if point and point.get("call") != folder.index:
        point = None
    if listed.latest == entry.checkpoints.latest or (point and point["phase"] == START):
        loop.start_again()
        metric_rows.drop_rows_from(folder.path, entry.details["metrics_size"])
        return {}
    last_step = _last_step(call, entry)
    if not point:
        loop.is_restorable = False
        folder.lower(f"{listed.latest} has no intact resume point, so the input starts again")
        metrics.drop_rows_after(folder.path, step)
        return {"steps": None, "max_steps": last_step}
    metric_rows.drop_rows_from(folder.path, point["metrics_size"])
    # With `max_steps`, the Estimator would skip a call that has made its steps but not yet run its hooks' ends.
    stop_hook = None if last_step is None else tf.compat.v1.train.StopAtStepHook(last_step=last_step)
    loop.continue_from(step, point, stop_hook)
    return {"steps": None, "max_steps": None, "hooks": [*call.hooks, *filter(None, [stop_hook])]}
