"""Acts when a module is imported, without importing it."""

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

Context = Callable[[], contextlib.AbstractContextManager[object]]


def around_import(name: str, context: Context) -> None:
    """The module's code will run within `context()`. Nothing happens if it has run already."""
    if name not in sys.modules:
        sys.meta_path.insert(0, _Watcher(name, context))


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """At once, if the module is loaded. Callbacks run in the order in which they were given."""

    @contextlib.contextmanager
    def calling_back() -> Iterator[None]:
        yield
        callback(sys.modules[name])

    if name in sys.modules:
        callback(sys.modules[name])
    around_import(name, calling_back)


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, context: Context) -> None:
        self._name = name
        self._context = context
        self._is_searching = False

    def find_spec(self, name: str, path: Any, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            spec.loader = _LoaderWithin(spec.loader, self._context)  # type: ignore[assignment]
        return spec


class _LoaderWithin:
    def __init__(self, loader: importlib.abc.Loader, context: Context) -> None:
        self._loader = loader
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        with self._context():
            self._loader.exec_module(module)
