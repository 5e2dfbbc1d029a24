"""Carries what a script's hooks and functions have done to its Python objects over to another process."""

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import digests, entries, kinds
from estimator_harness.engine.core.python_state.arrays import Numbers
from estimator_harness.engine.core.python_state.descriptions import Builder, Describer
from estimator_harness.engine.core.python_state.hidden_state import GENERATORS, Restorable
from estimator_harness.engine.core.python_state.part import MISSING, Unsaved
from estimator_harness.engine.core.python_state.walk import Walk
from estimator_harness.run_folder.storage import plain_data

_LEAST_ITEMS = 256
_LEAST_KEYS = 1000


class PythonState:
    """The objects that `roots` reach, with a baseline that is taken now.

    A function reaches its closure, its defaults and the globals that it names. TensorFlow's objects are skipped, apart
    from hooks, timers and an Estimator's `params`, and so are loggers, locks, files that are written, and the like.

    Args:
        roots: Hooks, listeners, functions and values. Another process must give them the same names.
        apart_from: Objects that are not entered.
        only_named_globals: Whether to ignore a new value of a global that no function on the way names.
    """

    def __init__(
        self, roots: Mapping[str, object], *, apart_from: Iterable[object] = (), only_named_globals: bool = False
    ) -> None:
        self.unsaved: list[str] = []
        """What the last call of `changes` could not save, or of `apply` could not put back."""
        self._walk = Walk(roots, apart_from)
        self._parts = {
            f"{type(part).__name__} of {path}": part for path, parts in self._walk.parts.items() for part in parts
        }
        for name, part in list(self._parts.items()):
            if only_named_globals and isinstance(part, entries.Globals):
                part.narrow(self._walk.names)
            try:
                part.remember()
            except Exception as error:
                self._walk.note_failure(part.path, error)
                del self._parts[name]

    def changes(self) -> dict[str, Any]:
        """Returns what differs from the baseline, as plain data that shares nothing with the objects, or else `{}`."""
        describer = Describer(self._walk)
        found = {name: describer.change_or_name(part) for name, part in self._parts.items()}
        self.unsaved = [*self._walk.failures, *describer.unsaved]
        changed = {name: change for name, change in found.items() if change is not None and change is not MISSING}
        left = [name for name, change in found.items() if change is MISSING]
        return {"parts": changed, "left": left, "new": describer.table} if changed or left else {}

    def changed_objects(self) -> list[Any]:
        """Returns the objects that differ from the baseline. `None` stands for those that could not be inspected."""
        changed: list[Any] = [None] if self._walk.failures else []
        for part in self._parts.values():
            describer = Describer(self._walk)
            if describer.change_or_name(part) is not None or describer.unsaved:
                changed.append(part.owner)
        return changed

    def reaches(self, value: Any) -> bool:
        """Returns whether the roots reach an object, or an array that may share its memory."""
        if value is None or id(value) in self._walk.paths:
            return True
        arrays = (part.array for part in self._parts.values() if isinstance(part, Numbers))
        return kinds.is_a(value, np.ndarray) and any(np.may_share_memory(value, each) for each in arrays)

    def apply(self, changes: Mapping[str, Any]) -> None:
        """Makes the objects, in place, equal to the baseline with `changes`, and lists in `unsaved` where that failed.

        Whatever else this process has changed goes back to the baseline, apart from the things that are skipped.
        """
        changed = changes.get("parts", {})
        builder = Builder(self._walk, changes.get("new", []))
        self.unsaved = [
            f"{name.partition(' of ')[2]} had changed in the earlier launch, and this launch does not have it"
            for name in changed
            if name not in self._parts
        ]
        for name, part in sorted(self._parts.items(), key=lambda named: _turn(named[1])):
            try:
                if name not in changes.get("left", ()):
                    part.restore(changed.get(name), builder, part)
            except Unsaved as reason:
                self.unsaved.append(f"{part.path} {reason}")
            except Exception as error:
                self.unsaved.append(f"{part.path} does not fit what the earlier launch saved ({error})")


def data_digest(roots: Mapping[str, object]) -> dict[str, str]:
    """Returns a digest of each large array, table, list and dict that `roots` reach, by its path.

    Beyond 2 GB of an array, or a million values of a container, a digest covers evenly spread samples.
    """
    return {path: f"{digests.digest(value):08x}" for path, value in Walk(roots).objects.items() if _is_large(value)}


def generator_digest(roots: Mapping[str, object]) -> list[int]:
    """Returns a digest of each random generator that `roots` reach, apart from the global ones.

    Two launches get different results at the same call if such a generator was seeded from the clock, for example.
    """
    parts = [part for parts in Walk(roots).parts.values() for part in parts if isinstance(part, Restorable)]
    return sorted(zlib.crc32(plain_data.encode(part.read())) for part in parts if kinds.is_a(part.owner, GENERATORS))


def _is_large(value: Any) -> bool:
    if kinds.is_skipped(value):
        return False
    if kinds.is_a(value, np.ndarray) or digests.is_table(value):
        return bool(value.size >= _LEAST_ITEMS)
    if kinds.is_a(value, dict):
        return dict.__len__(value) >= _LEAST_KEYS and "__builtins__" not in dict.keys(value)
    return kinds.is_a(value, (list, tuple)) and len(value) >= _LEAST_ITEMS


def _turn(part: object) -> float:
    """Arrays come last, since new arrays may be made from their old rows, and each comes before its smaller views."""
    return -part.array.nbytes if isinstance(part, Numbers) else -np.inf
