"""Finds the values that differ between two launches of a script, and tells the harmless differences apart."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.modes.script.record.values.in_force import FLAGS, PARAMS, Sources, typed
from estimator_harness.options.secrets import has_changed, redact
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder.history import Launch

TIMESTAMP = re.compile(r"(?<!\d)(20\d\d[-_/.]?\d\d[-_/.]?\d\d([-_T ]?\d\d([-_:.]?\d\d){1,2})?|[12]\d{9})(\.\d+)?(?!\d)")
_LABEL = re.compile(r"(?i)(.*[._])?(name|id|tag|dir|path|file|prefix|suffix|stamp|timestamp|logdir)")
_NAMES_A_PATH = re.compile(r"(?i)dir|path|file|folder|data|(\b|_)(in|out)(put)?(\b|_)")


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
            if _are_texts(old, new) and places.is_the_same_place(str(old), str(new)):
                continue
            change = Change(name, "free" if _is_harmless(name, old, new) else "tracked", old, new)
            if source == FLAGS:
                found[name] = change
            elif found.get(name) != change:  # A parameter may only repeat a flag.
                found[f"{PARAMS}.{name}"] = change._replace(flag=f"{PARAMS}.{name}")
    return list(found.values())


def is_of_a_path(change: Change) -> bool:
    return _are_texts(change.before, change.after) and _are_paths(change.flag, change.before, change.after)


def _is_harmless(name: str, old: Any, new: Any) -> bool:
    if not _are_texts(old, new):
        return False
    differs_in_time = TIMESTAMP.sub("", old) == TIMESTAMP.sub("", new)
    return (differs_in_time and bool(_LABEL.fullmatch(name))) or _are_paths(name, old, new)


def _are_paths(name: str, old: str, new: str) -> bool:
    """Returns whether both values are local paths. A word such as `eval` may only happen to name a file."""
    if "://" in old + new:
        return False
    if new.startswith("/"):
        return os.path.lexists("/".join(new.split("/")[:2]))  # A device's name also begins with a slash.
    is_meant_as_a_path = _NAMES_A_PATH.search(name) or "/" in old + new or Path(new).suffix
    return bool(is_meant_as_a_path) and os.path.lexists(fixed_part_of(new))


def fixed_part_of(path: str) -> str:
    """Returns the folder in which a pattern matches, or the path itself if it is no pattern.

    >>> fixed_part_of("data/train-*"), fixed_part_of("data/train")
    ('data', 'data/train')
    """
    return re.sub(r"/?[^/]*[*?].*", "", path)


def _are_texts(old: Any, new: Any) -> bool:
    return all(isinstance(text, str) and text and "\0" not in text for text in (old, new))


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
