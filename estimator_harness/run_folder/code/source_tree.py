"""Names the user's files as parts of one tree, which is the same wherever the project lies and is started from."""

import importlib.util
import os
import site
import sys
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from estimator_harness.run_folder.code.imports import module_names


class SourceTree:
    """Names source files relative to a root: the entry file's folder, or the folder that holds its package.

    A module from `PYTHONPATH`, an editable install or another folder of `sys.path` is named as if it lay in the root,
    so that the tree runs by itself. Any other file is named by its place, which is its path from the root.
    """

    def __init__(self, entry: Path | None) -> None:
        self._root = (_import_root(entry, module_names().get(entry)) or entry.parent) if entry else Path.cwd()
        self._names: dict[Path, str] = {}

    def names(self, paths: Iterable[Path]) -> dict[Path, str]:
        """Returns a distinct name for each path. A path keeps its name in later calls."""
        paths, modules = list(paths), module_names()
        # The files in the root come first, so that one from elsewhere cannot take their names.
        for path in sorted(set(paths) - self._names.keys(), key=lambda path: (path.parent != self._root, path)):
            place = self.place_of(path)
            choices = (self._name_as_module(path, modules.get(path)), place, f"shadowed/{place}")
            self._names[path] = next(name for name in choices if name and name not in self._names.values())
        return {path: self._names[path] for path in paths}

    def place_of(self, path: Path) -> str:
        return os.path.relpath(path, self._root)

    def locate(self, name: str, place: str) -> Path:
        """Returns where a recorded file would be imported from now, without importing anything."""
        first, *rest = PurePosixPath(name).parts or ("",)
        if name != place and (top := first.removesuffix(".py")).isidentifier():
            spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
            homes = [] if spec is None else (spec.submodule_search_locations or ()) if rest else [spec.origin]
            if found := next((path for home in homes if home and (path := Path(home, *rest)).exists()), None):
                return found
        return self._root / place

    def _name_as_module(self, path: Path, module: str | None) -> str | None:
        if not (folder := _import_root(path, module)):
            return None
        is_searched = folder in {Path(entry).resolve() for entry in sys.path}
        # A program that adds one of its own subfolders to sys.path does so again in the tree.
        if is_searched and folder.is_relative_to(self._root) and folder not in _folders_from_the_environment():
            return None
        is_in_package = path.parent != folder
        return str(path.relative_to(folder)) if is_searched or is_in_package else None


def _import_root(path: Path, module: str | None) -> Path | None:
    """Returns the folder from which the module's name leads to its file, if there is one."""
    location = path.parent if path.name == "__init__.py" else path.with_name(path.name.partition(".")[0])
    words = tuple(module.split(".")) if module else ()
    return location.parents[len(words) - 1] if words and location.parts[-len(words) :] == words else None


def _folders_from_the_environment() -> set[Path]:
    """Returns those of `PYTHONPATH`, and those that editable installs name in `.pth` files."""
    homes = map(Path, (*site.getsitepackages(), site.getusersitepackages()))
    lines = [line for home in homes for file in home.glob("*.pth") for line in file.read_bytes().splitlines()]
    named = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), *(os.fsdecode(x) for x in lines if x[:1] == b"/")]
    return {Path(folder).resolve() for folder in named if folder}
