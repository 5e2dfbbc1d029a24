"""The parts for objects that keep their state out of sight: random generators, counters, iterators and tables."""

import array
import ast
import collections
import gc
import io
import itertools
import operator
import random
import types
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import digests, kinds
from estimator_harness.engine.core.python_state.part import Building, Describing, Part, Unsaved
from estimator_harness.run_folder.storage import plain_data

GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator)
RESTORABLE = (*GENERATORS, itertools.count, bytearray, array.array)
_MOST_COUNTED = 10**9


class Restorable(Part):
    """An object whose whole state can be read as plain data, and set."""

    def __init__(self, owner: Any, path: str) -> None:
        super().__init__(owner, path)
        self._baseline = b""

    def remember(self) -> None:
        self._baseline = plain_data.encode(self.read())

    def change(self, describer: Describing) -> Any:
        state = self.read()
        if (encoded := plain_data.encode(state)) == self._baseline:
            return None
        describer.spend(len(encoded))
        return {"state": state}

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        state = change["state"] if change else plain_data.decode(self._baseline)
        if kinds.is_a(self.owner, random.Random):
            random.Random.setstate(self.owner, state)
        elif kinds.is_a(self.owner, np.random.RandomState):
            np.random.RandomState.set_state(self.owner, state)
        elif kinds.is_a(self.owner, np.random.BitGenerator):
            self.owner.state = state
        elif kinds.is_a(self.owner, itertools.count):
            self._count_to(state)
        else:
            self.owner[:] = array.array(self.owner.typecode, state) if hasattr(self.owner, "typecode") else state

    def read(self) -> Any:
        if kinds.is_a(self.owner, random.Random):
            return random.Random.getstate(self.owner)
        if kinds.is_a(self.owner, np.random.RandomState):
            return np.random.RandomState.get_state(self.owner, legacy=False)
        if kinds.is_a(self.owner, np.random.BitGenerator):
            return self.owner.state
        if kinds.is_a(self.owner, itertools.count):
            try:
                return [*ast.literal_eval(f"[{repr(self.owner).partition('(')[2][:-1]}]"), 1][:2]
            except (ValueError, SyntaxError):
                return repr(self.owner)
        return bytes(self.owner)

    def _count_to(self, state: Any) -> None:
        """A counter cannot be set, so this advances it."""
        if type(state) is list and type(now := self.read()) is list and now[1]:
            turns = min(max(round((state[0] - now[0]) / now[1]), 0), _MOST_COUNTED)
            collections.deque(itertools.islice(self.owner, turns), maxlen=0)
        if self.read() != state:
            raise Unsaved("is a counter that cannot be set to its earlier value")


class Watched(Part):
    """A part whose changes can be noticed, but not saved."""

    def has_changed(self) -> bool:
        raise NotImplementedError

    def complaint(self) -> str:
        return f"is a {type(self.owner).__name__} that has changed, and cannot be saved"

    def change(self, describer: Describing) -> Any:
        if self.has_changed():
            raise Unsaved(self.complaint())

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        """Leaves the object as it is. If it has changed here, it had in the earlier launch, which named it."""


class Digested(Watched):
    def remember(self) -> None:
        self._fingerprint = digests.Fingerprint(self.owner)

    def has_changed(self) -> bool:
        return self._fingerprint.has_changed()


class Place(Watched):
    """The place of an iterator, a generator or a file that is being read."""

    def look(self) -> Iterable[tuple[str, Any]]:
        self._held, self._marks = self._read()
        return [(f"{self.path}.<{at}>", value) for at, value in enumerate(self._held)]

    def has_changed(self) -> bool:
        held, marks = self._read()
        if marks is None or marks != self._marks or len(held) != len(self._held):
            return True
        return not all(map(kinds.is_same, held, self._held))

    def complaint(self) -> str:
        certainty = "may have" if self._read()[1] is None else "has"
        return f"is an iterator that {certainty} advanced, and whose place cannot be saved"

    def _read(self) -> tuple[list[Any], Any]:
        """Returns the values that the iterator holds, and numbers that move with it. Those are None if unknown."""
        owner = self.owner
        if kinds.is_a(owner, io.IOBase):
            try:
                return [], ["closed" if owner.closed else owner.tell()]
            except OSError:
                return [], None
        if kinds.is_a(owner, np.random.SeedSequence):
            return [], [owner.n_children_spawned]
        if type(owner) is types.GeneratorType:
            frame = owner.gi_frame
            return _held_by(owner), None if owner.gi_running else [frame.f_lasti if frame else -1]
        if type(owner).__module__ not in ("builtins", "itertools", "collections", "_collections", "_csv"):
            return [], None
        if kinds.is_a(owner, (itertools.cycle, itertools.islice)):
            return _held_by(owner), _reduced_numbers(owner)
        if type(owner).__module__ == "itertools" and not kinds.is_a(owner, (itertools.chain, itertools.repeat)):
            return _held_by(owner), _reduced_numbers(owner) or None
        return _held_by(owner), [operator.length_hint(owner)]


def is_being_read(value: Any) -> bool:
    """Returns whether a value is a file that is open only for reading."""
    try:
        return kinds.is_a(value, io.IOBase) and not value.closed and not value.writable() and value.seekable()
    except (OSError, ValueError):
        return False


def _held_by(iterator: Any) -> list[Any]:
    held = []
    for value in gc.get_referents(iterator):
        held += gc.get_referents(value) if type(value) is types.FrameType else [value]
    namespaces = [value for value in held if type(value) is dict and "__name__" in value]
    return [
        value
        for value in held
        if type(value) not in (types.FrameType, types.CodeType) and not any(value is names for names in namespaces)
    ]


def _reduced_numbers(iterator: Any) -> list[int] | None:
    """Returns the indices that an iterator of `itertools` would hand to a copy, where Python offers them."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            reduced = iterator.__reduce__()[1:]
    except TypeError:
        return None
    flat = [value for piece in reduced for value in (piece if type(piece) is tuple else (piece,))]
    flat += [value for piece in flat if type(piece) is tuple and len(piece) < 64 for value in piece]
    hints = [operator.length_hint(value) for value in flat if type(value).__name__ == "list_iterator"]
    return [value for value in flat if type(value) in (int, bool)] + hints
