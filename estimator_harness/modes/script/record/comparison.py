"""Compares a script's launch with the launches that made its checkpoint."""

import importlib.metadata
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.modes.script.record import refusal, start_event
from estimator_harness.modes.script.record.data import opened_files
from estimator_harness.modes.script.record.data.changes import RecordedData
from estimator_harness.modes.script.record.data.reading import FILES, OPENED, TRAIN, Reading
from estimator_harness.modes.script.record.values import changes as value_changes
from estimator_harness.modes.script.record.values.changes import Places
from estimator_harness.modes.script.record.values.in_force import FLAGS, Sources, Values
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder import history, history_events, records
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.history_events import CallData
from estimator_harness.run_folder.provenance import machine


class Comparison:
    """This launch, beside the launch `record` that saved the latest checkpoint.

    A script may change its values as it runs, so only like is compared with like: the values at the first Estimator
    call with those at the first call, and the values of a later call with those of the same call.

    Args:
        folder: The run folder.
        launches: All the folder's launches.
        record: The launch that saved the latest checkpoint.
        first_values: This process's values at its first Estimator call.
        is_unfinished: Whether the folder's journal has a pass through the script that did not finish.
    """

    def __init__(
        self, folder: AnyPath, launches: Sequence[Launch], record: Launch, first_values: Values, is_unfinished: bool
    ) -> None:
        self.record = record
        self.places = Places.of(record, folder)
        self._first_values = first_values
        last = launches[-1]
        # An earlier version kept no journal, so only its history tells.
        is_cut = bool(last.start.runner) and (is_unfinished or last.start.seed is None) and not _has_finished(last)
        self.continues_pass = is_cut and record.start.seed is not None and pass_of(record) == pass_of(last)
        is_of_this_run = self.continues_pass or (last.start.seed is None and record.mode == history_events.SCRIPT)
        self.is_protected = is_cut and is_of_this_run and bool(start_event.latest_step(folder))
        """Whether this launch continues an unfinished run that has steps to lose."""
        # A later launch has left no step behind. What it saw counts only if it was a true continuation.
        self._earlier = [
            launch
            for launch in launches
            if pass_of(launch) == pass_of(record) and (launch.number <= record.number or not _has_departed(launch))
        ]
        self.changes = self._changes(value_changes.first_sources_of(record), first_values.sources)
        self.code = LaunchCode(folder, record)
        self.has_other_purpose = refusal.chooses_another_action(self.changes) or not self._is_the_same_script()
        """Whether the launch may be meant for something else than training, such as an evaluation."""
        self._data: RecordedData | None = None

    @classmethod
    def of(cls, folder: AnyPath, first_values: Values, is_unfinished: bool) -> "Comparison | None":
        """Returns None if the folder has no checkpoint, or no record of it."""
        launches, step = records.launches_in(folder, None), start_event.latest_step(folder)
        record = None if step is None else history.launch_that_saved(launches, step)
        return cls(folder, launches, record, first_values, is_unfinished) if record else None

    def refuse_forgotten_flags(self) -> None:
        if self.is_protected:
            refusal.refuse_forgotten_flags(self.changes, self.record, self._first_values, self.places)

    def add_call(self, call: int | None, values: Values) -> Launch:
        """Adds the changes in the values of a train call, and returns the launch to compare the call with."""
        same = next((launch for launch in reversed(self._earlier) if _has_trained(launch, call)), None)
        if same and call is not None:
            known = {change.flag for change in self.changes}
            found = self._changes(value_changes.sources_of(same), values.sources)
            self.changes += [change for change in found if change.flag not in known]
            self._data = None
        return same or self.record

    @property
    def data(self) -> RecordedData:
        if self._data is None:
            paths = [change for change in self.changes if value_changes.is_of_a_path(change)]
            moves = [(_absolute(self.places.old_cwd, each.before), _absolute(".", each.after)) for each in paths]
            moves.sort(key=lambda move: -len(move[0]))
            moves += [(self.places.old_folder or self.places.folder, self.places.folder)]
            moves += [(self.places.old_cwd, str(Path.cwd()))]
            has_other_settings = any(change.kind != "free" for change in self.changes)
            self._data = RecordedData(self._earlier, moves, has_other_settings)
        return self._data

    def differences(self) -> list[str]:
        """Returns how this launch's values, code and packages differ from the record's."""
        reasons = []
        if changed := [str(change) for change in self.changes if change.kind != "free"]:
            reasons.append(f"values have changed ({'; '.join(changed)})")
        if self.code.changes:
            reasons.append(f"the code has changed ({recorded_code.summary_of(self.code.changes)})")
        return reasons + _package_changes(self.record.start.packages or {})

    def reasons(self) -> list[str]:
        """Returns why this launch cannot be exact, as far as its values, its code and its past tell."""
        reasons = self.differences()
        if self.continues_pass:
            inexact = (each for each in self._earlier if each.number <= self.record.number and _has_departed(each))
            reasons += [f"launch {launch.number} of this run was not exact" for launch in inexact][:1]
        return reasons

    def unexplained_paths(self, reading: Reading) -> list[str]:
        """Returns a reason for each new path that leads to files which were neither compared nor written here."""
        read = [name for part in (FILES, OPENED) for name in reading.fingerprints.get(part, ())]
        reasons = []
        for change in self.changes:
            if change.kind == "free" and value_changes.is_of_a_path(change):
                path = _absolute(".", change.after)
                is_compared = self.data.covers(path) or any(f"{name}/".startswith(f"{path}/") for name in read)
                holds_the_run = f"{self.places.folder}/".startswith(f"{self.places.new(change.after)}/")
                if not (is_compared or holds_the_run) and _holds_older_files(path):
                    reasons.append(f"the files behind a new path were not compared ({change})")
        return reasons

    def _changes(self, before: Sources, after: Sources) -> list[Change]:
        has_all_sources = self.record.start.sources is not None
        before = before if has_all_sources else {FLAGS: before.get(FLAGS, {})}
        return value_changes.value_changes(before, after, self.places, has_all_sources=has_all_sources)

    def _is_the_same_script(self) -> bool:
        commands = (self.record.start.argv or [""], start_event.command_line())
        old, new = (words[1] if words[0] == "-m" else Path(words[0]).name for words in commands)
        return old == new


def pass_of(launch: Launch) -> int:
    """Returns the number of the launch that began the pass through the script to which this launch belongs."""
    return launch.start.pass_began or launch.number


def _has_finished(launch: Launch) -> bool:
    return bool(launch.end and launch.end.ended == "finished" and not launch.end.goes_on)


def _has_trained(launch: Launch, call: int | None) -> bool:
    return any(isinstance(event, CallData) and (event.role, event.call) == (TRAIN, call) for event in launch.between)


def _has_departed(launch: Launch) -> bool:
    """Returns whether the launch made other steps than an unbroken pass through the script would have."""
    is_inexact_resume = launch.number != pass_of(launch) and launch.start.guarantee not in (None, "exact")
    return is_inexact_resume or bool(launch.lowered) or any(event.changes for event in launch.later_code)


def _absolute(cwd: str, path: str) -> str:
    """Returns the absolute path of a file, a folder or a pattern's folder, with links as the script names them."""
    return os.path.abspath(Path(cwd, value_changes.fixed_part_of(path)))  # noqa: PTH100


def _holds_older_files(path: str) -> bool:
    below = (f"{parent}/{name}" for parent, _, names in os.walk(path) for name in names)
    return not all(map(opened_files.opened.is_made_here, [path] if Path(path).is_file() else below))


def _package_changes(before: Mapping[str, Any]) -> list[str]:
    """Returns a reason for each package that has another version and that this process has imported."""
    changed = {name: now for name, now in machine.packages().items() if before.get(name, now) != now}
    if not changed:
        return []
    providers = importlib.metadata.packages_distributions()
    imported = {
        re.sub(r"[-_.]+", "-", name).lower() for top in providers.keys() & sys.modules for name in providers[top]
    }
    return [f"{name} changed from {before[name]} to {now}" for name, now in changed.items() if name in imported]
