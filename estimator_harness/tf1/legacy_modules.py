"""Builds the modules that TF1 code sees, from the table of old names.

The real modules are never changed, so modern libraries still see them as they are.
"""

import contextlib
import functools
import importlib
import importlib.machinery
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

from estimator_harness.tf1.placeholders import Placeholder, placeholder
from estimator_harness.tf1.table import CONTRIB, NOBODY, contrib_layout, table

_ABSENT: Any = object()


@functools.cache
def legacy_modules(*, for_users: bool) -> "LegacyModules":
    """Returns the legacy modules for the user's own code, or those for installed TF1 libraries."""
    return LegacyModules(for_users)


class LegacyModules:
    """The old modules, as the user's own code or as an installed TF1 library sees them. Names load on first use."""

    def __init__(self, for_users: bool) -> None:
        self._for_users = for_users
        self._table = table(for_users=for_users)
        self._views: dict[str, ModuleType] = {}
        self._supplied: dict[tuple[str, str], Any] = {}

    def has_a_view_of(self, package: str) -> bool:
        return package in self._table

    def module(self, name: str) -> Any:
        """Imports a module by the name that it had in 2020, and returns it with its names of that time."""
        if name in self._table:
            return self._views.get(name) or self._views.setdefault(name, self._view(name))
        parent, _, child = name.rpartition(".")
        bases = self._bases(name)
        if bases == [name]:
            return importlib.import_module(name)
        found = getattr(self.module(parent), child, None)
        if isinstance(found, ModuleType | Placeholder):
            return found
        for base in bases:
            if submodule := _submodule(_find(base.rpartition(".")[0]), child):
                return submodule
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def look_up(self, dotted: str) -> Any:
        """Returns the object for a name such as `tensorflow.contrib.rnn.GRUCell`, or raises `AttributeError`."""
        path, *rest = dotted.split(".")
        found = self.module(path)
        for name in rest:
            path = f"{path}.{name}"
            value = getattr(found, name, _ABSENT)
            if value is _ABSENT or (path in self._table and path != dotted):
                try:
                    value = self.module(path)
                except ModuleNotFoundError:
                    raise AttributeError(f"There is no {path}", name=path) from None
            found = value
        return found

    def home_of(self, module: str, name: str) -> str | None:
        """Returns the dotted path that supplies a name of an old module, or None if the name is unsupported."""
        for home in self._table[module].homes.get(name, ()):
            if home == NOBODY:
                return None
            if _find(home) is not _ABSENT:
                return home
        if other := contrib_layout().get(module, {}).get(name):
            if other in self._table:
                return other
            parent, _, child = other.rpartition(".")
            if found := self.home_of(parent, child):
                return found
        homes = (f"{base}.{name}" for base in self._bases(module))
        return next((home for home in homes if _find(home) is not _ABSENT), None)

    def _attribute(self, module: str, name: str) -> Any:
        entry, old_names = self._table[module], contrib_layout().get(module, {})
        if (module, name) in self._supplied:
            return self._supplied[module, name]
        is_listed = name in entry.homes or name in old_names
        hides_a_submodule = name in entry.homes or (is_listed and f"{module}.{name}" in contrib_layout())
        if name in entry.submodules and not hides_a_submodule:
            return self.module(f"{module}.{name}")
        if home := self.home_of(module, name):
            found = self.module(home) if home.startswith(CONTRIB) else _find(home)
            return self._supplied.setdefault((module, name), found) if is_listed else found
        if is_listed:
            return placeholder(f"{module}.{name}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    def _bases(self, name: str) -> list[str]:
        """Returns where a module's unlisted names come from: its own `*` suppliers, or else those of its package."""
        if name in self._table and self._table[name].bases:
            return self._table[name].bases
        parent, _, child = name.rpartition(".")
        if name == CONTRIB:
            return []
        return [f"{base}.{child}" for base in self._bases(parent)] if parent else [name]

    def _view(self, name: str) -> ModuleType:
        entry, attribute = self._table[name], functools.partial(self._attribute, name)
        listed = {*entry.homes, *entry.submodules, *contrib_layout().get(name, ())}
        recipe = (_view_again, (name, self._for_users))
        if self._bases(name) == [name] and (real := _imported(name)):
            return _overlay(real, listed, attribute, recipe)
        if name == "tensorflow" or name.startswith("tensorflow."):
            importlib.import_module("tensorflow")
        bases = [base for base in map(_find, self._bases(name)) if base is not _ABSENT]
        view = _assembled(name, bases, listed, attribute, recipe)
        if f"{name}.".startswith(f"{CONTRIB}."):  # A pickle of, say, `HParams` names its deep path.
            sys.modules.setdefault(name, view)
        return view


def _overlay(real: ModuleType, listed: set[str], attribute: Callable[[str], Any], recipe: Any) -> ModuleType:
    """Returns a view of a module that still exists. Assignments reach the module, so that monkey patches work."""
    assigned: dict[str, Any] = {}

    class Overlay(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in listed and not (_is_numba(sys._getframe(1)) and name in vars(real)):
                return assigned[name] if name in assigned else attribute(name)
            return (lambda _protocol: recipe) if name == "__reduce_ex__" else getattr(real, name)

        def __setattr__(self, name: str, value: Any) -> None:
            if name in listed:
                assigned[name] = value
            if name not in listed or not hasattr(real, name):  # Our replacements call the real functions.
                setattr(real, name, value)

        def __delattr__(self, name: str) -> None:
            if assigned.pop(name, _ABSENT) is _ABSENT:
                delattr(real, name)

    return Overlay(real.__name__)


def _is_numba(caller: FrameType) -> bool:
    """Returns whether the caller is Numba, which compiles the user's functions and knows only NumPy's real ones."""
    return str(caller.f_globals.get("__name__")).startswith("numba.")


def _assembled(
    name: str, bases: list[Any], listed: set[str], attribute: Callable[[str], Any], recipe: Any
) -> ModuleType:
    """Builds a module that no longer exists, or whose names now come from elsewhere."""

    class Assembled(ModuleType):
        def __getattr__(self, wanted: str) -> Any:
            if wanted != "__all__":
                return attribute(wanted)
            return [each for each in dir(self) if not each.startswith("_") and hasattr(self, each)]

        def __getattribute__(self, wanted: str) -> Any:
            found = super().__getattribute__(wanted)
            if wanted == "__dict__":  # Scripts pick a cell, an optimizer or a log level from it.
                found.update({each: attribute(each) for each in {*listed, *self.__all__} - found.keys()})
            return found

        def __dir__(self) -> list[str]:
            return sorted({*listed, *(each for base in bases for each in dir(base))})

        def __reduce__(self) -> Any:
            return recipe

    view = Assembled(name)
    own = {"__path__": [], "__spec__": importlib.machinery.ModuleSpec(name, None, is_package=True)}
    for base in bases[-1:]:
        own.update({key: vars(base)[key] for key in ("__doc__", "__file__", "__path__") if key in vars(base)})
    for key, value in own.items():
        setattr(view, key, value)
    return view


def _view_again(name: str, for_users: bool) -> Any:
    return legacy_modules(for_users=for_users).module(name)


@contextlib.contextmanager
def unless_absent(name: str) -> Iterator[None]:
    """Suppresses the error that module `name` is missing, but not the error for a module that it imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise


def _imported(name: str) -> ModuleType | None:
    with unless_absent(name):
        return importlib.import_module(name)
    return None


def _find(dotted: str) -> Any:
    """Returns the real object at a dotted path. Attributes precede submodules, as much of the 1.x API is attributes."""
    parent, _, name = dotted.rpartition(".")
    if not parent:
        return _imported(name) or _ABSENT
    if dotted.startswith("tf_slim.") and (module := _imported(dotted)):  # Its `import *` hides its own packages.
        return module
    owner = _find(parent)
    found = _ABSENT if owner is _ABSENT else getattr(owner, name, _ABSENT)
    return (_submodule(owner, name) or _ABSENT) if found is _ABSENT else found


def _submodule(owner: Any, name: str) -> ModuleType | None:
    """Imports a submodule under its owner's real name. Under an alias, Python would load the owner a second time."""
    is_a_package = isinstance(owner, ModuleType) and hasattr(owner, "__path__")
    return _imported(f"{owner.__name__}.{name}") if is_a_package and not name.startswith("__") else None
