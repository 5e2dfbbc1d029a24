"""Makes a script's `predict` call.

The call is a generator, which the script may read only in part, or between its other calls. So it takes its place in
the journal with its first prediction, and the predictions are stored when the script has finished with it. If they are
not stored, a relaunch predicts again from the same checkpoint, which is kept for that. It also does so after the last
`train` call, where the input may be new, as it is in a script that answers its user's questions.
"""

import copy
import itertools
import sys
from collections.abc import Generator, Iterable
from typing import Any

import tensorflow as tf

from estimator_harness.modes.script.journal import checkpoint_list
from estimator_harness.modes.script.journal.call import Call
from estimator_harness.modes.script.journal.effects import Effects
from estimator_harness.modes.script.journal.entries import Entry
from estimator_harness.modes.script.journal.script_folder import ScriptFolder
from estimator_harness.modes.script.training.repeatable_graph import RepeatableGraph
from estimator_harness.run_folder.storage import plain_data

MAX_STORED_BYTES = 64 * 2**20
Predictions = Generator[Any, None, None]


def predict(call: Call, folder: ScriptFolder, entry: Entry | None, graph: RepeatableGraph) -> Predictions:
    """Starts the call, and returns the generator of its predictions."""
    file_name, effects = f"predictions-{folder.index}", Effects(call)
    if entry and entry.outcome:
        stored = folder.journal.read(file_name) if folder.place.trainings_ahead else None
        return _repeat(call, folder, entry, graph, effects, stored)
    entry = folder.start(call)
    if folder.is_open:
        (folder.journal.folder / file_name).unlink(missing_ok=True)  # They are those of another call.
    predictions = start(call, graph)
    name = None if call.arguments.get("checkpoint_path") else entry.checkpoints.latest
    is_only_needed_here = bool(name) and not folder.kept.has(name or "")
    folder.keep(name)
    folder.finish(entry, {"effects": effects.capture()})
    if not folder.is_open or call.hooks:  # Hooks would miss the predictions that were not made again.
        return predictions
    return _storing(predictions, folder, file_name, name if is_only_needed_here else None)


def start(call: Call, graph: RepeatableGraph, **replaced: Any) -> Predictions:
    """Builds the graph and makes the first prediction now, and returns a generator of all the predictions."""
    predictions = call.run(**replaced)
    with graph.building():
        first = list(itertools.islice(predictions, 1))

    def all_of_them() -> Predictions:
        try:
            yield from first
            yield from predictions
        finally:
            predictions.close()

    return all_of_them()


def _repeat(
    call: Call, folder: ScriptFolder, entry: Entry, graph: RepeatableGraph, effects: Effects, stored: Any
) -> Predictions:
    assert entry.outcome
    name, number = entry.checkpoints.latest, folder.index + 1
    path = call.arguments.get("checkpoint_path")
    if name and not path:
        path = checkpoint_list.path_in(str(folder.path), name)
        if not tf.io.gfile.exists(f"{path}.index"):
            path = None
    if stored is None and not path and folder.listed().latest:
        folder.depart(f"the predictions of the script's call {number} were too large to store")
        return predict(call, folder, None, graph)
    if stored is None:
        predictions = start(call, graph, checkpoint_path=path)
    else:
        predictions = _stored_ones(stored, call, folder, graph, number)
        for reason in effects.repeat(entry.outcome["effects"]):
            folder.lower(reason)
    folder.pass_over()
    return predictions


def _stored_ones(stored: Any, call: Call, folder: ScriptFolder, graph: RepeatableGraph, number: int) -> Predictions:
    yield from stored["predictions"]
    if not stored["are_all"]:
        folder.lower(f"the script reads more predictions of its call {number} than it did before")
        yield from itertools.islice(start(call, graph), len(stored["predictions"]), None)


def _storing(predictions: Predictions, folder: ScriptFolder, file_name: str, kept: str | None) -> Predictions:
    copies: list[Any] | None = []
    size, are_all = 0, False

    def store() -> None:
        if copies is None or folder.was_emptied or sys.is_finalizing():
            return
        try:
            folder.journal.write(file_name, {"predictions": copies, "are_all": are_all})
        except (plain_data.NotPlain, OSError):
            return
        if kept:
            folder.kept.release(kept)

    try:
        for prediction in predictions:
            if copies is not None:
                size += sum(map(sys.getsizeof, _copied(prediction, copies)))
                if size > MAX_STORED_BYTES:
                    copies = None
            yield prediction
        are_all = True
    except GeneratorExit:
        predictions.close()
        if sys.exc_info()[1].__context__ is None:  # type: ignore[union-attr]
            store()
        raise
    store()


def _copied(prediction: Any, copies: list[Any]) -> Iterable[Any]:
    """Adds a copy of a prediction to `copies`, since the script may change it, and returns the copy's arrays."""
    is_named = isinstance(prediction, dict)
    copies.append({key: copy.copy(value) for key, value in prediction.items()} if is_named else copy.copy(prediction))
    return [copies[-1], *copies[-1].values()] if is_named else copies[-1:]
