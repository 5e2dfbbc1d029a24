"""Compares the data that a script reads with what the earlier launches of its run have recorded."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from estimator_harness.modes.script.record.data import digests, opened_files
from estimator_harness.modes.script.record.data.reading import ARRAYS, FILES, OPENED, ORDER, Reading
from estimator_harness.planning.changes import DATA, Change
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.history_events import CallData, FilesUsed

_SETTINGS_FILES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin")
_ARRAYS = "the arrays in memory"


@dataclass
class DataChanges:
    """How the data differs from the record."""

    other: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """The old and the new digest of each part that is known to have other content."""
    doubts: list[str] = field(default_factory=list)
    """The reasons why the data may not be the same."""

    def __ior__(self, more: "DataChanges") -> "DataChanges":
        self.other |= more.other
        self.doubts += more.doubts
        return self

    def as_changes(self) -> list[Change]:
        before, after = ({name: pair[side] for name, pair in self.other.items()} for side in (0, 1))
        return [Change(DATA, "fixed", before, after)] if self.other else []


class RecordedData:
    """The data that these launches read.

    Args:
        launches: The launches of one pass through the script.
        moves: Pairs of an old and a new path, for the files and folders that may have moved, the likeliest first.
        has_other_settings: Whether values have changed that may come from a file, which is then not taken for data.
    """

    def __init__(self, launches: Sequence[Launch], moves: Sequence[tuple[str, str]], has_other_settings: bool) -> None:
        self._moves = moves
        self._has_other_settings = has_other_settings
        self._by_call: dict[tuple[str, int | None], Mapping[str, Any]] = {}
        self._latest: dict[str, Mapping[str, Any]] = {}
        self._streamed: dict[str, str] = {}
        self._wrote: set[str] = set()
        self._rewrote: set[str] = set()
        for event in (event for launch in launches for event in launch.between):
            if isinstance(event, CallData):
                self._latest[event.role] = event.fingerprints or self._latest.get(event.role, {})
                self._by_call[event.role, event.call] = self._latest[event.role]
            elif isinstance(event, FilesUsed):
                self._streamed |= {self._now_at(name): digest for name, digest in (event.streamed or {}).items()}
                self._wrote |= set(map(self._now_at, event.wrote or ()))
                self._rewrote |= set(map(self._now_at, event.rewrote or ()))

    def covers(self, path: str) -> bool:
        """Returns whether a recorded file now lies at or below `path`."""
        names = (name for each in self._by_call.values() for part in (FILES, OPENED) for name in each.get(part, ()))
        return any(f"{name}/".startswith(f"{path}/") for name in (*map(self._now_at, set(names)), *self._streamed))

    def changes_on_disk(self) -> DataChanges:
        """Compares the recorded files that are still there, whichever call has read them."""
        found = DataChanges()
        named = {
            name: digest
            for each in self._by_call.values()
            for part in (FILES, OPENED)
            for name, digest in self._sources_in(each, part).items()
        }
        for name, digest in self._relocated(named).items():
            is_comparable = not ("/**" in name or self._was_written(name) or opened_files.opened.is_made_here(name))
            if is_comparable and (now := digests.digest_on_disk(name, digest)):
                found |= self._compared(name, digest, now)
        for name, digest in self._streamed.items():
            now = digests.digest_on_disk(name, digest)
            if not now or name in self._rewrote or (name in self._wrote and now != digest):
                found.doubts += [f"{name}, which the input read, is gone or was written again"] * (now != digest)
            else:
                found |= self._compared(name, digest, now)
        return found

    def changes_in(self, reading: Reading) -> DataChanges:
        """Compares a call's data with that of the same call, or else with that of the last call of its kind."""
        now = reading.fingerprints
        same = None if reading.call is None else self._by_call.get((reading.role, reading.call))
        if not (before := same or self._latest.get(reading.role)):
            return DataChanges()
        found = self._within_a_call(before, now) if same else self._between_calls(before, now)
        if before[ARRAYS] != now[ARRAYS] and not found.other:
            arrays = [each[ARRAYS] for (role, _), each in self._by_call.items() if role == reading.role]
            are_constant = len(set(arrays)) == 1  # Otherwise the script itself changes them.
            # A list of paths changes with a move, and the script may compute its arrays from its settings.
            is_explained = self._has_other_settings or any(old != new for old, new in self._moves)
            if same and are_constant and before[ARRAYS] and now[ARRAYS] and not is_explained:
                found.other[_ARRAYS] = before[ARRAYS], now[ARRAYS]
            elif same or (are_constant and len(arrays) > 1):
                found.doubts.append(f"{_ARRAYS} have changed")
        return found

    def _within_a_call(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> DataChanges:
        found, gone, new = self._matched(before[FILES], now[FILES])
        if gone or new:
            found.other |= {name: (gone.get(name), new.get(name)) for name in gone | new}
        elif not (found.other or found.doubts) and before[ORDER] != now[ORDER]:
            found.doubts.append("the input's files come in another order")

        among_opened, gone, new = self._matched(self._sources_in(before, OPENED), now[OPENED])
        found |= among_opened
        # A script may read what it has cached in place of the sources, and hooks of finished calls read nothing.
        cached = {name for name in new if self._was_written(name)}
        new = {name: digest for name, digest in new.items() if name not in cached and name not in self._streamed}
        lost = [name for name in gone if not (digests.digest_on_disk(name) or self._was_written(name) or cached)]
        kinds = {digests.pattern_for(name) for name in now[OPENED] if name not in new}
        for name in (*new, *lost):
            is_replaced = bool(new and gone) and not self._holds_settings(name)
            if is_replaced or (digests.pattern_for(name) in kinds and not name.endswith(_SETTINGS_FILES)):
                found.other[name] = gone.get(name), new.get(name)
            else:
                found.doubts.append(f"the script {'now' if name in new else 'no longer'} reads {name}")
        return found

    def _between_calls(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> DataChanges:
        """A script may move on to other files, so only what it cannot have chosen counts."""
        found = DataChanges()
        for part in (FILES, OPENED):
            edited, gone, new = self._matched(self._sources_in(before, part), now[part])
            for name, pair in edited.other.items():
                if "/**" not in name and not opened_files.opened.is_made_here(name):
                    found.other[name] = pair
                elif not opened_files.opened.is_made_here(name):
                    found.doubts.append(f"{name} are not the files that the last call read")
            lost = [name for name in gone if not (digests.digest_on_disk(name) or self._was_written(name))]
            found.doubts += [f"{name}, which the last call read, is gone" for name in lost]
            kinds = {digests.pattern_for(name) for name in now[part] if name not in new}
            added = (name for name in new if not gone and part == FILES and digests.pattern_for(name) in kinds)
            found.doubts += [f"the input reads {name}, and the last call did not" for name in added]
        return found

    def _matched(
        self, recorded: Mapping[str, str], now: Mapping[str, str]
    ) -> tuple[DataChanges, dict[str, str], dict[str, str]]:
        """Returns the changes to the files that both sides have, and the files that only either side has."""
        found, before = DataChanges(), self._relocated(recorded)
        gone = {name: digest for name, digest in before.items() if name not in now}
        new = {name: digest for name, digest in now.items() if name not in before}
        for name in before.keys() & now.keys():
            found |= self._compared(name, before[name], now[name])
        for name in list(gone):
            content = digests.content_of(gone[name])
            if twin := next((each for each in new if digests.content_of(new[each]) == content), None):
                found |= self._compared(twin, gone.pop(name), new.pop(twin))
        return found, gone, new

    def _compared(self, name: str, before: str, now: str) -> DataChanges:
        if before == now:
            return DataChanges()
        if digests.content_of(before) == digests.content_of(now):
            return DataChanges(doubts=[f"{name} has another time of modification, and is too large to compare in full"])
        if digests.is_of_samples(now) and opened_files.opened.is_made_here(name):
            return DataChanges(doubts=[f"{name} was written again, and is too large to compare in full"])
        if self._holds_settings(name):
            return DataChanges(doubts=[f"{name} was edited"])
        return DataChanges(other={name: (before, now)})

    def _holds_settings(self, name: str) -> bool:
        return self._has_other_settings and name.endswith(_SETTINGS_FILES)

    def _was_written(self, name: str) -> bool:
        return name in self._wrote or name in self._rewrote

    def _sources_in(self, fingerprints: Mapping[str, Any], part: str) -> dict[str, str]:
        """Returns a part's digests. A file that the script has opened and then updated is its own note, and no data."""
        digests_by_name = fingerprints.get(part, {}).items()
        return {
            name: each for name, each in digests_by_name if part == FILES or self._now_at(name) not in self._rewrote
        }

    def _relocated(self, by_name: Mapping[str, str]) -> dict[str, str]:
        return {self._now_at(name): digest for name, digest in by_name.items()}

    def _now_at(self, name: str) -> str:
        places = (new + name.removeprefix(old) for old, new in self._moves if f"{name}/".startswith(f"{old}/"))
        return next(filter(_exists, places), name)


def _exists(name: str) -> bool:
    path = PurePosixPath(name)
    return os.path.lexists(path.parent if path.name.startswith("*") else path)


def names_of(parts: Iterable[str], most: int = 4) -> str:
    """Returns the first few names as a list in a sentence."""
    names = sorted(parts)
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
