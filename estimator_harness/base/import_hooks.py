"""Hooks that run when a module is imported. Registering a hook does not import the module."""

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
    """Runs the future import of the module `name` inside `context()`. Does nothing if it is already imported."""
    if name not in sys.modules:
        sys.meta_path.insert(0, _WrappingFinder(name, context))


def after_import(name: str, callback: Callable[[Any], None]) -> None:
    """Calls `callback` with the module `name` once it is imported, or at once if it already is.

    Callbacks run in the order in which they were registered.
    """

    @contextlib.contextmanager
    def calling_back() -> Iterator[None]:
        yield
        callback(sys.modules[name])

    if name in sys.modules:
        callback(sys.modules[name])
    around_import(name, calling_back)


class _WrappingFinder(importlib.abc.MetaPathFinder):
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
            spec.loader = _WrappingLoader(spec.loader, self._context)  # type: ignore[assignment]
        return spec


class _WrappingLoader:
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
