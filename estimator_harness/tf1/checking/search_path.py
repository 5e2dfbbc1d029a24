"""Finds the user's own modules: on the path that the script would have, and else where users keep them."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_harness.tf1.checking import locating
from estimator_harness.tf1.checking.findings import OffThePath
from estimator_harness.tf1.checking.locating import Place, find_in, holds

# The harness has loaded these before a script's folder is on the path, so no file of the user's can hide them.
_LOADED_FIRST = {*sys.builtin_module_names, *(sys.stdlib_module_names & sys.modules.keys())}


class SearchPath:
    """The folders from which a script imports. In a `repository`, a module may be in any folder."""

    def __init__(self, script: Path, python_path: Sequence[Path], repository: Path | None) -> None:
        self.off_the_path: list[OffThePath] = []
        self._script = script
        self._repository = repository
        self._folders = [locating.above_the_packages(script) if repository else script.resolve().parent, *python_path]

    def add(self, folder: Path | None, by: Path) -> None:
        """Adds a folder to the path.

        None stands for a folder that is known only at run time, which may be any folder in the repository.
        """
        if folder is None:
            self._repository = self._repository or locating.top_of_repository(self._script) or self._folders[0]
        else:  # A relative path depends on where the script is started.
            starts = (Path.cwd(), self._folders[0], by.parent)
            self._folders += dict.fromkeys(Path(os.path.normpath(start / folder)) for start in starts)

    def hides(self, package: str) -> bool:
        """Returns whether the user's module of this name comes before an installed one."""
        return package not in _LOADED_FIRST and bool((place := find_in(self._folders, package)) and place.file)

    def find(self, name: str, member: str, file: Path, line: int) -> Place | None:
        """Returns the place of the top package, if it has the module from which `file` imports `member`."""
        package = name.partition(".")[0]
        for folders in self._candidates(package, file):
            if holds(folders, name, member) and (place := find_in(folders, package)) and place.file != file:
                if not (folders is self._folders or self._repository):
                    self.off_the_path.append(OffThePath(file, line, package, folders[0]))
                    self._folders += folders
                return place
        return None

    def find_incomplete(self, name: str, file: Path) -> Place | None:
        """Returns the place of a top package that lacks the module, which may have yet to be generated."""
        package, *submodules = name.split(".")
        if holds(self._folders, package):
            return find_in(self._folders, package)
        for folders in self._candidates(package, file):
            place = None if locating.package_in(folders[0]).file else find_in(folders, package)
            if place and place.folders and submodules and (place.file or holds(place.folders, submodules[0])):
                return place
        return None

    def _candidates(self, package: str, file: Path) -> Iterator[Sequence[Path]]:
        yield self._folders
        yield from ([folder] for folder in (*locating.folders_above(file), Path.cwd()))
        if self._repository:
            yield from ([folder] for folder in locating.folders_below(self._repository, package))
