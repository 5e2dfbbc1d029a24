"""Finds the values that differ between two launches of a script, and tells the harmless differences apart."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.modes.script.record.values.in_force import FLAGS, PARAMS, Sources, typed
from estimator_harness.options.secrets import has_changed, redact
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder.history import Launch

_TIMESTAMP = re.compile(
    r"(?<!\d)(20\d\d[-_/.]?\d\d[-_/.]?\d\d([-_T ]?\d\d([-_:.]?\d\d){1,2})?|[12]\d{9})(\.\d+)?(?!\d)"
)
_LABEL = re.compile(r"(?i)(.*[._])?(name|id|tag|dir|path|file|prefix|suffix|stamp|timestamp|time|date|started|logdir)")


@dataclass(frozen=True)
class Places:
    """Where a recorded launch ran, and where this launch runs."""

    old_cwd: str
    old_folder: str | None
    folder: str

    @classmethod
    def of(cls, record: Launch, folder: AnyPath) -> "Places":
        return cls(record.start.cwd or str(Path.cwd()), record.start.model_dir, str(folder))

    def old(self, text: str) -> str:
        """Returns the absolute path that `text` meant in the recorded launch."""
        return text if "://" in text else os.path.realpath(Path(self.old_cwd, text))

    def new(self, text: str) -> str:
        return text if "://" in text else os.path.realpath(text)

    def is_the_same_place(self, before: str, after: str) -> bool:
        """Returns whether two texts name one path, or the same path from the run folder, which may have moved."""
        old, new = self.old(before), self.new(after)
        if old == new or (new == self.folder and not self.old_folder):
            return True
        is_within = f"{new}/".startswith(f"{self.folder}/")
        return is_within and os.path.relpath(old, self.old_folder) == os.path.relpath(new, self.folder)


def sources_of(launch: Launch) -> Sources:
    """Returns a launch's values by source. Earlier versions and other trainers recorded only absl's flags."""
    if launch.start.sources is not None:
        return launch.start.sources
    return {FLAGS: redact({name: typed(name, value) for name, value in launch.flags.items()})}


def first_sources_of(launch: Launch) -> Sources:
    """Returns the values that a launch's process had at its first Estimator call."""
    return sources_of(launch) if launch.start.first_sources is None else launch.start.first_sources


def value_changes(before: Sources, after: Sources, places: Places, *, has_all_sources: bool) -> list[Change]:
    """Returns the differences, of which another path and another timestamp in a name are "free".

    Args:
        before: The recorded values.
        after: This launch's values.
        places: Where both launches ran. Another spelling of a path is no difference.
        has_all_sources: Whether a parameter that only one side has is a difference.
    """
    found: dict[str, Change] = {}
    for source in sorted(before.keys() | after.keys()):
        old_values, new_values = dict(_flattened(before.get(source, {}))), dict(_flattened(after.get(source, {})))
        for name in old_values | new_values:
            old, new = old_values.get(name), new_values.get(name)
            is_in_both = name in old_values and name in new_values
            if not has_changed(old, new) or not (is_in_both or (has_all_sources and source != FLAGS)):
                continue
            if _are_texts(old, new) and places.is_the_same_place(old, new):
                continue
            change = Change(name, "free" if _is_harmless(name, old, new, places) else "tracked", old, new)
            if source == FLAGS:
                found[name] = change
            elif found.get(name) != change:  # A parameter may only repeat a flag.
                found[f"{PARAMS}.{name}"] = change._replace(flag=f"{PARAMS}.{name}")
    return list(found.values())


def is_of_a_path(change: Change, places: Places) -> bool:
    return _are_texts(change.before, change.after) and _are_paths(change.before, change.after, places)


def _is_harmless(name: str, old: Any, new: Any, places: Places) -> bool:
    if not _are_texts(old, new):
        return False
    differs_in_time = _TIMESTAMP.sub("", old) == _TIMESTAMP.sub("", new)
    return (differs_in_time and bool(_LABEL.fullmatch(name))) or _are_paths(old, new, places)


def _are_paths(old: str, new: str, places: Places) -> bool:
    """Returns whether both texts are local paths. A bare word is none, even if a file has that name."""
    if "://" in old + new:
        return False
    temporary = f"{os.path.realpath(tempfile.gettempdir())}/"
    if old.startswith(temporary) and new.startswith(temporary):
        return True
    is_spelled_as_a_path = any("/" in text or Path(text).suffix for text in (old, new))
    has_moved = not os.path.lexists(places.old(old))
    return (old.startswith("/") and new.startswith("/")) or (
        os.path.lexists(new) and (is_spelled_as_a_path or has_moved)
    )


def _are_texts(old: Any, new: Any) -> bool:
    return all(isinstance(text, str) and text and "\0" not in text for text in (old, new))


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
