"""Finds all that some hooks, functions and values reach, and divides it into parts."""

import collections
import functools
import random
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from estimator_harness.engine.core.python_state import code_names, digests, entries, hidden_state, kinds
from estimator_harness.engine.core.python_state.arrays import Numbers
from estimator_harness.engine.core.python_state.part import Part
from estimator_harness.engine.core.python_state.sequences import SEQUENCES, Sequence
from estimator_harness.hardware.generator_routing import is_unrouted

_MOST_OBJECTS = 20_000
_LINKS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.partial: ("func", "args", "keywords"),
    collections.defaultdict: ("default_factory",),
    np.random.Generator: ("bit_generator",),
    np.random.BitGenerator: ("_seed_seq",),
}
# The attributes through which an object that is otherwise skipped leads to flags or to the user's code.
_WAYS_OUT = ("__wrapped__", "__wrapped", "_flagvalues", "_python_function", "_func")


class Walk:
    """The objects that `roots` reach, each under the first path that leads to it.

    Processes that have built the same objects find the same paths. Of a module of the user's, the walk enters the
    globals that the functions on the way name. With `only_called_methods`, it treats the methods of classes likewise.
    """

    def __init__(
        self, roots: Mapping[str, object], apart_from: Iterable[object] = (), *, only_called_methods: bool = False
    ) -> None:
        self.objects: dict[str, Any] = {}
        self.paths: dict[int, str] = {}
        """The path of each object, by its `id`."""
        self.parts: dict[str, list[Part]] = {}
        self.functions: list[types.FunctionType] = []
        self.names: set[str] = set()
        """The names that the user's functions use."""
        self.failures: list[str] = []
        self.apart = {id(value): value for value in apart_from}
        self._only_called_methods = only_called_methods
        self._root_classes = {kind for root in roots.values() for kind in type(root).__mro__}
        self._queue = collections.deque(roots.items())
        self._if_named: list[tuple[str, str, Any]] = []
        self._opened_modules: set[int] = set()
        self._repeats: collections.Counter[str] = collections.Counter()
        while self._queue and len(self.objects) < _MOST_OBJECTS:
            path, value = self._queue.popleft()
            try:
                self._visit(path, value)
            except Exception as error:
                self.note_failure(path, error)
            if not self._queue:
                self._queue.extend((path, value) for name, path, value in self._if_named if name in self.names)
                self._if_named = [waiting for waiting in self._if_named if waiting[0] not in self.names]
        if rest := [value for _, value in self._queue if id(value) not in self.paths and id(value) not in self.apart]:
            path = f"the data from {self._queue[0][0]} on"
            self.parts[self._register(path, rest)] = [hidden_state.Digested(rest, path)]

    def note_failure(self, path: str, error: Exception) -> None:
        """An unusual object must lower the guarantee, and not end the user's training."""
        self.failures.append(f"{path} could not be inspected ({type(error).__name__})")

    def _register(self, path: str, value: Any) -> str:
        self._repeats[path] += 1
        path += f" ({self._repeats[path]})" if self._repeats[path] > 1 else ""
        self.objects[path], self.paths[id(value)] = value, path
        return path

    def _visit(self, path: str, value: Any) -> None:
        if type(value) in kinds.ATOMS or id(value) in self.paths or kinds.is_a(value, kinds.CONSTANTS):
            return None
        if kinds.is_a(value, type):
            path = kinds.full_name(value).removeprefix("__main__.")
        elif type(value) is types.FunctionType and kinds.is_users(value):
            path = value.__qualname__.replace("<locals>.", "") if "<" not in value.__name__ else path
        path = self._register(path, value)
        if id(value) in self.apart or (type(value) is types.MethodType and self._is_apart(value)):
            return None
        if kinds.is_a(value, types.ModuleType):
            return self._visit_module(value)
        if type(value) is types.FunctionType:
            self._visit_function(path, value)
        self._queue.extend(_links(path, value))
        for part in parts_of(value, path):
            held = part.look()
            self.parts.setdefault(path, []).append(part)
            if self._only_called_methods and isinstance(part, entries.ClassAttributes):
                self._visit_methods(part)
            else:
                self._queue.extend(held)
        return None

    def _is_apart(self, method: Any) -> bool:
        """Each mention of a method makes a new object."""
        return any(type(other) is types.MethodType and other == method for other in self.apart.values())

    def _visit_methods(self, part: entries.ClassAttributes) -> None:
        inherited = {name for base in part.owner.__mro__ if not kinds.is_users(base) for name in vars(base)}
        for name, value in part.baseline.items():
            if part.owner in self._root_classes or name in inherited or name.startswith("__"):
                self._queue.append((part.path_of(name), value))
            else:
                self._if_named.append((name, part.path_of(name), value))

    def _visit_module(self, module: types.ModuleType) -> None:
        if kinds.is_users(module):
            part = self._globals(vars(module))
            self._if_named += [(name, part.path_of(name), value) for name, value in part.baseline.items()]

    def _visit_function(self, path: str, function: types.FunctionType) -> None:
        code = function.__code__
        if kinds.is_users(function):
            self.functions.append(function)
            self.names |= code_names.all_names(code)
            for number, inner in enumerate(code_names.with_nested(code)):
                self._visit(f"{path}.<code {number}>", inner)
            part = self._globals(function.__globals__)
            named = [name for name in code_names.global_names(code) if name in part.baseline]
            self._queue.extend((part.path_of(name), part.baseline[name]) for name in named)
            self._queue.extend(
                (f"<module {name}>", sys.modules.get(name)) for name in code_names.imported_modules(code)
            )
            self._queue += [
                (f"{path}.<defaults>", function.__defaults__),
                (f"{path}.<defaults>", function.__kwdefaults__),
            ]
        if not str(function.__globals__.get("__name__")).startswith("estimator_harness."):
            self._queue.extend(
                zip((f"{path}.{name}" for name in code.co_freevars), function.__closure__ or (), strict=True)
            )

    def _globals(self, names: dict[str, Any]) -> entries.Globals:
        if id(names) not in self._opened_modules:
            self._opened_modules.add(id(names))
            part = entries.Globals(names, str(names.get("__name__")))
            part.look()
            self.parts[self._register(f"<globals of {part.path}>", names)] = [part]
        return self.parts[self.paths[id(names)]][0]  # type: ignore[return-value]


def parts_of(value: Any, path: str) -> list[Part]:
    """Returns the changeable aspects of an object, with no baseline yet."""
    kind: Any = type(value)
    if kinds.is_a(value, type):
        is_open = kinds.is_users(value) and not issubclass(value, kinds.CONSTANTS)
        return [entries.ClassAttributes(value, path)] if is_open else []
    if kind is types.CellType:
        return [entries.Cell(value, path)]
    if kind is types.FunctionType:
        return [entries.Attributes(value, path)] if kinds.is_users(value) else []
    if kinds.is_skipped(value):
        return _parts_of_skipped(value, path)
    if digests.is_table(value):
        return [hidden_state.Digested(value, path)]

    parts: list[Part] = []
    attributes = kinds.attributes_of(value)
    has_attributes = attributes is not None or bool(entries.slots_of(kind))
    if kinds.is_a(value, dict):
        parts.append(entries.Items(value, path))
    elif kinds.is_a(value, np.ndarray) and value.dtype != object:
        parts.append(hidden_state.Digested(value, path) if value.dtype.hasobject else Numbers(value, path))
    elif kinds.is_a(value, SEQUENCES):
        parts.append(Sequence(value, path))
    elif kinds.is_a(value, hidden_state.RESTORABLE) and not kinds.is_a(value, random.SystemRandom):
        parts.append(hidden_state.Restorable(value, path))
    elif kinds.is_a(value, np.random.SeedSequence) or (hasattr(kind, "__next__") and not has_attributes):
        parts.append(hidden_state.Place(value, path))
    is_library_tuple = kinds.is_a(value, tuple) and not kinds.is_users(kind)
    if has_attributes and attributes is not value and not is_library_tuple and kind not in _LINKS:
        parts.append(entries.Attributes(value, path))
    return parts


def _parts_of_skipped(value: Any, path: str) -> list[Part]:
    kind: Any = type(value)
    if hidden_state.is_being_read(value):
        return [hidden_state.Place(value, path)]
    if "FlagValues" in kinds.library_names(kind):
        return [entries.Flags(value, path)]
    names = (
        {"_params", "_model_fn"} if any(name.startswith("Estimator") for name in kinds.library_names(kind)) else set()
    )
    # A class of the user's that extends a skipped one, such as Keras's `Sequence`, may keep state of its own.
    for ancestor in () if kinds.builds_graphs(kind) else filter(kinds.is_users, kind.__mro__):
        methods = [member for member in vars(ancestor).values() if type(member) is types.FunctionType]
        names.update(name for method in methods for name in method.__code__.co_names)
    return [entries.Attributes(value, path, names)] if names else []


def _links(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yields what an object holds in places that do not change."""
    if kinds.is_a(value, type):
        yield from (("", base) for base in value.__bases__ if kinds.is_users(base))
        return
    if is_unrouted(value):
        return
    if kinds.is_users(type(value)):
        yield "", type(value)
    for kind, names in _LINKS.items():
        if kinds.is_a(value, kind):
            yield from ((f"{path}.{name}", getattr(value, name)) for name in names)
    if kinds.is_skipped(value) or type(value) is types.FunctionType:
        attributes = kinds.attributes_of(value) or {}
        yield from ((path, attributes[name]) for name in _WAYS_OUT if name in attributes)
