"""Finds a module's files from the listings of folders, as `import` would."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_harness.tf1.checking.files import is_module_file, module_files


class Place(NamedTuple):
    """The location of a module or a package."""

    file: Path | None
    folders: tuple[Path, ...] = ()
    """The folders that hold the submodules, if the module is a package."""

    @property
    def is_namespace(self) -> bool:
        return not self.file and bool(self.folders)


def package_in(folder: Path) -> Place:
    return Place(_listing(folder).modules.get("__init__"), (folder,))


def find_in(folders: Iterable[Path], name: str) -> Place | None:
    portions = []
    for folder in folders:
        listing = _listing(folder)
        if name in listing.subfolders:
            if (package := package_in(folder / name)).file:
                return package
            portions.append(folder / name)
        if name in listing.modules:
            return Place(listing.modules[name])
    return Place(None, tuple(portions)) if portions else None


def holds(folders: Sequence[Path], dotted: str, member: str = "") -> bool:
    """Returns whether a folder holds the module. A folder of data does not count, though Python imports it."""
    first, _, rest = dotted.partition(".")
    if not (place := find_in(folders, first)):
        return False
    if rest:
        return holds(place.folders, rest, member)
    if place.is_namespace and member.isidentifier():
        return holds(place.folders, member)
    return bool(place.file) or any(_has_modules(folder, depth=2) for folder in place.folders)


def folders_above(file: Path) -> list[Path]:
    """Returns the folders from the file's own up to the top of its repository."""
    top = top_of_repository(file)
    return [folder for folder in file.parents if not top or folder.is_relative_to(top)]


def top_of_repository(file: Path) -> Path | None:
    return next((folder for folder in file.parents if os.path.lexists(folder / ".git")), None)


def above_the_packages(file: Path) -> Path:
    """Returns the nearest folder above the file that is not a package.

    A folder named `tensorflow` does not count as a package: collections of samples have one, and do not mean to import
    it.
    """
    outside = (folder for folder in file.parents if folder.name == "tensorflow" or not package_in(folder).file)
    return next(outside, file.parent)


def folders_below(top: Path, package: str) -> Sequence[Path]:
    """Returns the folders that have a module or a folder of this name."""
    return sorted(_index(top).get(package, ()))


def clear_listing_caches() -> None:
    _listing.cache_clear()
    _index.cache_clear()


class _Listing(NamedTuple):
    modules: Mapping[str, Path]
    subfolders: frozenset[str]


@functools.cache
def _listing(folder: Path) -> _Listing:
    _, subfolders, names = next(os.walk(folder), ("", [], []))  # Like `import`, it passes over what it cannot list.
    files = [folder / name for name in sorted(names, reverse=True) if is_module_file(name)]
    importable = (file for file in files if file.suffix == ".so" or "." not in file.stem)
    return _Listing({file.name.partition(".")[0]: file for file in importable}, frozenset(subfolders))


def _has_modules(folder: Path, depth: int) -> bool:
    listing = _listing(folder)
    return bool(listing.modules) or (
        depth > 0 and any(_has_modules(folder / name, depth - 1) for name in listing.subfolders)
    )


@functools.cache
def _index(top: Path) -> Mapping[str, set[Path]]:
    index = defaultdict(set)
    for file in module_files(top):
        for path in (file, *file.parents[: len(file.parts) - len(top.parts)]):
            index[path.name.partition(".")[0]].add(path.parent)
    return index
