"""Matches a relaunch's calls with the entries that earlier launches left in the journal."""

import dataclasses
from collections.abc import Sequence

from estimator_harness.modes.script.journal.call import TRAIN, Call
from estimator_harness.modes.script.journal.checkpoint_list import CheckpointList
from estimator_harness.modes.script.journal.entries import Entry


def entries_up_to(entries: Sequence[Entry], listed: CheckpointList, step: int) -> list[Entry] | None:
    """Returns the entries that lead to the folder's latest checkpoint, or None if the journal does not explain it.

    If checkpoints have been lost, the `train` call that follows the latest one left counts as cut again.
    """
    trainings = [index for index, entry in enumerate(entries) if entry.kind == TRAIN]
    if not trainings:
        return None
    if outcome := entries[trainings[-1]].outcome:
        # After its training, the script may have saved a checkpoint of its own, such as an average.
        known = [outcome["latest"], *(entry.checkpoints.latest for entry in entries[trainings[-1] + 1 :])]
        if listed.latest in known or (listed.latest and outcome["step"] == step):
            return list(entries)
        if outcome["step"] < step:
            return None
    for index in reversed(trainings):
        entry = entries[index]
        if not entry.checkpoints.latest or (listed.latest and entry.step <= step):
            return [*entries[:index], dataclasses.replace(entry, outcome=None)]
    return None


def find_entry(entries: Sequence[Entry], call: Call, *, has_changed: bool) -> int | None:
    """Returns the index of the entry for `call`, which is 0 unless the script has skipped calls by itself.

    Args:
        entries: The entries that this launch has not met yet.
        call: The script's next call.
        has_changed: Whether the code or the flags have changed, which may move lines and change a loop's length.
    """
    first = entries[0]
    # A cut `train` call continues also if it has been given another length.
    is_same = first.text == call.text or (first.kind == call.kind == TRAIN and not first.outcome)
    if is_same and (first.site.turn == call.site.turn if has_changed else first.site == call.site):
        return 0
    if is_same and first.site.turn == call.site.turn and not first.outcome:
        return 0
    for index, entry in enumerate(entries[1:], start=1):
        is_same_place = entry.site.turn == call.site.turn and (has_changed or entry.site.lines == call.site.lines)
        if entry.text == call.text and is_same_place and entry.site != first.site:
            return index
    return None


def difference(entry: Entry, call: Call, number: int) -> str:
    """Says how a call departs from its entry, as a reason why the run is not exact."""
    before, now = entry.text, call.text
    if before == now:
        before, now = (f"{call.text} at {_place(each)}" for each in (entry, call))
    return f"the script's call {number} is {now}, and was {before} before this launch"


def _place(call: Call | Entry) -> str:
    line = call.site.lines[-1].rpartition(":")[2] if call.site.lines else "?"
    values = ", ".join((*call.site.turn, *call.site.bounds))
    return f"line {line} with {values}" if values else f"line {line}"
