"""Writes the data that a script reads to the history, while the script runs."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from estimator_harness.modes.script.record.data import digests, opened_files
from estimator_harness.modes.script.record.data.reading import Reading
from estimator_harness.run_folder.history_events import CallData, Event, FilesUsed


class DataLog:
    """Passes each call's data to `note`, and after that the files that the running input opens."""

    def __init__(self, note: Callable[[Event], None]) -> None:
        self._note = note
        self._latest: dict[str, Mapping[str, Any]] = {}
        self._in_graph: Collection[str] = ()
        self._streamed: set[str] = set()
        self._written: set[tuple[str, bool]] = set()

    def add(self, reading: Reading) -> None:
        is_new = self._latest.get(reading.role) != reading.fingerprints
        self._latest[reading.role], self._in_graph = reading.fingerprints, reading.paths
        details: Any = {"summary": reading.summary, "fingerprints": reading.fingerprints} if is_new else {}
        self._note(CallData(call=reading.call, role=reading.role, **details))
        opened = opened_files.opened
        self._add_written(FilesUsed(wrote=[*opened.wrote, *reading.made_here], rewrote=list(opened.rewrote)))
        opened.on_streamed, opened.on_written = self._add_streamed, self._add_written
        opened.streamed.clear()

    def _add_streamed(self, path: str) -> None:
        """Records a file by its name, or after many files the folder that holds it. It runs within an `open`."""
        if path in self._in_graph or path in self._streamed or not os.path.isfile(path):  # noqa: PTH113
            return
        name = path if len(self._streamed) < digests.MOST_NAMED_FILES else digests.pattern_for(path)
        if name not in self._streamed:
            self._streamed.add(name)
            try:
                digest = digests.digest_on_disk(name)
            except OSError:  # The script's own `open` reports that.
                return
            self._note(FilesUsed(streamed={name: digest or ""}))

    def _add_written(self, event: FilesUsed) -> None:
        wrote, rewrote = (
            [path for path in paths or () if (path, is_again) not in self._written]
            for paths, is_again in ((event.wrote, False), (event.rewrote, True))
        )
        self._written |= {(path, False) for path in wrote} | {(path, True) for path in rewrote}
        if wrote or rewrote:
            self._note(FilesUsed(wrote=wrote or None, rewrote=rewrote or None))
