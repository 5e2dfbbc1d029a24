"""The functions of `imp` with which scripts loaded a configuration or a model by its path."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import IO, Any

PY_SOURCE = 1
PKG_DIRECTORY = 5


def load_source(name: str, pathname: str, file: IO[Any] | None = None) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(pathname))
    spec = importlib.util.spec_from_file_location(name, pathname, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def find_module(name: str, path: Sequence[str] | None = None) -> tuple[IO[str] | None, str, tuple[str, str, int]]:
    spec = importlib.machinery.PathFinder.find_spec(name, path)
    if not (spec and spec.origin):
        raise ImportError(f"No module named {name!r}", name=name)
    if spec.submodule_search_locations:
        return None, str(Path(spec.origin).parent), ("", "", PKG_DIRECTORY)
    return Path(spec.origin).open(), spec.origin, (".py", "r", PY_SOURCE)


def load_module(name: str, file: IO[Any] | None, filename: str, details: tuple[str, str, int]) -> ModuleType:
    return load_source(name, str(Path(filename, "__init__.py")) if details[2] == PKG_DIRECTORY else filename)
