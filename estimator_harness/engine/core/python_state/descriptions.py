"""Turns the values that the state has gained since its baseline into plain data, and back.

An atom describes itself. Any other description is a tuple that begins with a tag. Objects that can change are listed
once, in a table, so that aliases and cycles survive. Building them runs none of the user's code, and imports nothing.
"""

import collections
import datetime
import decimal
import enum
import fractions
import functools
import itertools
import pathlib
import random
import sys
import types
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import arrays, hidden_state, kinds, sequences
from estimator_harness.engine.core.python_state.part import MISSING, Part, Unsaved
from estimator_harness.engine.core.python_state.walk import Walk, parts_of

MOST_BYTES = 64 * 2**20
"""The size of the changes that one call of `changes` saves."""
_BYTES_PER_OBJECT = 512  # More than its size, so that the limit also bounds the time.
_BIT_GENERATORS = (np.random.MT19937, np.random.PCG64, np.random.PCG64DXSM, np.random.Philox, np.random.SFC64)
_BASES: tuple[Any, ...] = (
    *(collections.OrderedDict, collections.defaultdict, collections.deque, dict, list, set, bytearray),
    *(types.SimpleNamespace, random.Random, np.random.RandomState, *_BIT_GENERATORS, types.CellType, object),
)
_PLAIN = ("collections.Counter", "argparse._AttributeHolder")
_NAMED = {*_BASES, collections.Counter, *kinds.ATOMS, tuple, frozenset} - {type(None)}
_FROM_TEXT: dict[type, Any] = {
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    **{kind: kind for kind in (decimal.Decimal, fractions.Fraction, pathlib.PosixPath)},
}
_FROM_FIELDS: dict[type, tuple[str, ...]] = {
    datetime.timedelta: ("days", "seconds", "microseconds"),
    range: ("start", "stop", "step"),
    slice: ("start", "stop", "step"),
    types.MethodType: ("__func__", "__self__"),
    np.random.Generator: ("bit_generator",),
}
_BY_NAME = {kind.__name__: kind for kind in (*_FROM_TEXT, *_FROM_FIELDS, *_NAMED)}


class _Judge:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk

    def is_passing(self, value: Any, depth: int = 4) -> bool:
        if type(value) in kinds.ATOMS or id(value) in self._walk.paths or not depth:
            return False
        if id(value) in self._walk.apart or kinds.is_skipped(value):
            return True
        if not kinds.is_a(value, (list, tuple, set, dict)) or not len(value):
            return False
        return all(self.is_passing(item, depth - 1) for item in (value.values() if kinds.is_a(value, dict) else value))

    def _part(self, owner: Any, kind: type) -> Any:
        parts = self._walk.parts.get(self._walk.paths.get(id(owner), ""), ())
        return next((part for part in parts if isinstance(part, kind)), None)


class Describer(_Judge):
    def __init__(self, walk: Walk) -> None:
        super().__init__(walk)
        self.table: list[Any] = []
        self.unsaved: list[str] = []
        self._listed: dict[int, tuple[int, Any]] = {}
        self._spent = 0
        self._depth = 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > MOST_BYTES:
            raise Unsaved(f"has changed by more than can be saved, which is {MOST_BYTES // 2**20} MB in all")

    def change_or_name(self, part: Part) -> Any:
        return self._attempt(part.path, lambda: part.change(self))

    def describe_or_name(self, value: Any, was: Any, path: str) -> Any:
        # A new object is saved whole or not at all.
        return self.describe(value, was) if self._depth else self._attempt(path, lambda: self.describe(value, was))

    def _attempt(self, path: str, describe: Any) -> Any:
        size, spent = len(self.table), self._spent
        try:
            return describe()
        except Unsaved as reason:
            self.unsaved.append(f"{path} {reason}")
        except RecursionError:
            self.unsaved.append(f"{path} is nested too deeply to be saved")
        except Exception as error:  # For example, another thread has resized a container.
            self.unsaved.append(f"{path} could not be read ({type(error).__name__})")
        del self.table[size:]
        self._listed = {key: listed for key, listed in self._listed.items() if listed[0] < size}
        self._spent, self._depth = spent, 0
        return MISSING

    def describe(self, value: Any, was: Any = MISSING) -> Any:
        kind = type(value)
        if kind in kinds.ATOMS:
            self.spend(16 + (len(value) if kind in (str, bytes) else 0))
            return value
        if kinds.is_a(value, type) and (name := _name_of(value)):
            return name
        if id(value) in self._walk.paths:
            return "known", self._walk.paths[id(value)], kind.__name__, kinds.is_skipped(value)
        if id(value) in self._listed:
            return "new", self._listed[id(value)][0]
        if self.is_passing(value):
            return ("present",)
        self.spend(_BYTES_PER_OBJECT // 4)
        if kind in _FROM_TEXT:
            return "text", kind.__name__, str(value)
        if kind in _FROM_FIELDS:
            return "fields", kind.__name__, [self.describe(getattr(value, name)) for name in _FROM_FIELDS[kind]]
        if kinds.is_a(value, enum.Enum) and value.name in kind.__members__:
            return "member", self.describe(kind), value.name
        if kind is functools.partial:
            return "partial", self.describe(value.func), self.describe(value.args), self.describe(value.keywords)
        if kind in (tuple, frozenset) or (_is_named_tuple(kind) and not kinds.attributes_of(value)):
            return "frozen", self.describe(kind), [self.describe(item) for item in value]
        self._listed[id(value)] = number, _ = len(self.table), value
        self.table.append(None)
        self.spend(_BYTES_PER_OBJECT)
        self._depth += 1
        self.table[number] = self._describe_new(value, was)
        self._depth -= 1
        return "new", number

    def _describe_new(self, value: Any, was: Any) -> tuple[Any, ...]:
        kind = type(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            if source := self._part(was, arrays.Numbers):
                return "rows", self.describe(was), source.relative(value, self)
            return "array", arrays.whole(value, self)["whole"]
        if kind is list and (source := self._part(was, sequences.Sequence)) and len(value) > 256:
            return "items", self.describe(was), source.relative(list(value), self)
        if kind is itertools.count and type(state := hidden_state.Restorable(value, "").read()) is list:
            return "count", *state

        if kind is np.ndarray and value.dtype == object:
            blank: tuple[Any, ...] = "objects", value.shape
        elif kind is types.FunctionType and {id(value.__code__), id(value.__globals__)} <= self._walk.paths.keys():
            fields = value.__code__, value.__globals__, value.__name__, value.__defaults__, value.__closure__
            blank = "function", self.describe((*fields, value.__kwdefaults__))
        elif (base := _base_of(kind)) and kinds.attributes_of(value) is not value:
            setting = value.maxlen if base is collections.deque else None
            setting = value.default_factory if base is collections.defaultdict else setting
            setting = type(value._bit_generator) if base is np.random.RandomState else setting
            blank = "instance", self.describe(kind), self.describe(setting)
        else:
            name = value.__name__ if kinds.is_a(value, (type, types.FunctionType)) else f"a new {kind.__name__}"
            raise Unsaved(f"holds {name}, which cannot be saved")
        return "filled", blank, [part.change(self) for part in parts_of(value, "")]


class Builder(_Judge):
    def __init__(self, walk: Walk, table: list[Any]) -> None:
        super().__init__(walk)
        self._table = table
        self._built: dict[int, Any] = {}

    def build(self, description: Any, present: Any = MISSING) -> Any:
        if type(description) is not tuple:
            return description
        match description:
            case ("present",):
                return present if present is not MISSING and self.is_passing(present) else None
            case "known", path, name, is_skipped:
                if type(found := self._walk.objects.get(path)).__name__ == name:
                    return found
                if not is_skipped:
                    raise Unsaved(f"refers to {path}, which this launch does not have")
                return None if present is MISSING else present
            case "builtin", name:
                return _BY_NAME[name]
            case "class", module, name:
                return _class_named(module, name)
            case "text", name, text:
                return _FROM_TEXT[_BY_NAME[name]](text)
            case "fields", name, fields if _BY_NAME[name] in _FROM_FIELDS:
                return _BY_NAME[name](*map(self.build, fields))
            case "member", kind, name:
                return self.build(kind).__members__[name]
            case "partial", function, args, keywords:
                return functools.partial(self.build(function) or print, *self.build(args), **self.build(keywords) or {})
            case "frozen", kind, items:
                hints = present if kinds.is_a(present, tuple) else ()
                built = [self.build(item, *hints[at : at + 1]) for at, item in enumerate(items)]
                return frozenset(built) if (kind := self.build(kind)) is frozenset else tuple.__new__(kind, built)
            case "new", number:
                if number not in self._built:
                    self._built[number] = self._build_new(number, present)
                return self._built[number]
        raise Unsaved("was saved in a form that is not known")

    def _build_new(self, number: int, present: Any) -> Any:
        match self._table[number]:
            case "array", content:
                return content.copy(order="K")
            case "rows", source, change:
                return self._part(self.build(source), arrays.Numbers).content_of(change)
            case "items", source, change:
                return self._part(self.build(source), sequences.Sequence).items_of(change, self, [])
            case "count", start, step:
                return itertools.count(start, step)
            case "filled", blank, changes:
                value = self._built[number] = self._blank(blank)
                parts = parts_of(value, "")
                hints = parts_of(present, "") if type(present) is type(value) else parts
                for part, change, hint in zip(parts, changes, hints, strict=True):
                    if change is not None:
                        part.restore(change, self, hint)
                return value
        raise Unsaved("was saved in a form that is not known")

    def _blank(self, blank: Any) -> Any:
        if blank[0] == "objects":
            return np.empty(blank[1], object)
        if blank[0] == "function":
            *fields, keyword_defaults = self.build(blank[1])
            function = types.FunctionType(*fields)
            function.__kwdefaults__ = keyword_defaults
            return function
        kind, setting = self.build(blank[1]), self.build(blank[2])
        if not (base := _base_of(kind)):
            raise Unsaved(f"holds a new {kind.__name__}, which cannot be made")
        value = base.__new__(kind)
        if base is collections.deque:
            base.__init__(value, (), setting)
        elif base is collections.defaultdict:
            base.__init__(value, setting)
        elif base is np.random.RandomState or base in _BIT_GENERATORS:
            base.__init__(value, setting(0) if setting in _BIT_GENERATORS else 0)
        return value


def _base_of(kind: type) -> Any:
    """Returns the built-in class that makes a blank instance of `kind`, or None if that would not be a whole object."""
    if issubclass(kind, (type, types.FunctionType)) or hasattr(kind, "__del__"):
        return None
    base = next(base for base in _BASES if issubclass(kind, base))
    for ancestor in kind.__mro__:
        is_mixin = ancestor.__module__ in ("abc", "collections.abc", "typing") or kinds.full_name(ancestor) in _PLAIN
        if not (ancestor in base.__mro__ or is_mixin or kinds.is_users(ancestor) or kinds.is_record(ancestor)):
            return None
    return base


def _is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields") and hasattr(kind, "_make")


def _name_of(kind: type) -> tuple[str, ...] | None:
    if _BY_NAME.get(kind.__name__) is kind:
        return "builtin", kind.__name__
    try:
        is_found = _class_named(kind.__module__, kind.__qualname__) is kind
    except Unsaved:
        return None
    return ("class", kind.__module__, kind.__qualname__) if is_found else None


def _class_named(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for word in name.split("."):
        found = getattr(found, "__dict__", {}).get(word)
    if kinds.is_a(found, type) and (
        kinds.is_users(found) or kinds.is_record(found) or _is_named_tuple(found) or issubclass(found, enum.Enum)
    ):
        return found
    raise Unsaved(f"needs the class {module}.{name}, which this launch has not defined")
