"""Reads what the history says about code: each launch's files, and how they differ from the previous launch's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from estimator_harness.run_folder import history
from estimator_harness.run_folder.history import Launch

_SHOWN_CHANGES = 8


class SourceFile(NamedTuple):
    """One source file as the history records it."""

    sha256: str | None
    """The digest of the file as it was imported, or None if that is unknown."""
    place: str
    """The file's path from the root of the source tree, which may differ from its recorded name."""
    copy: str | None = None
    """The digest of the stored copy, which differs from `sha256` if secrets were masked."""
    left_out: str | None = None
    """The reason why the file has no stored copy."""

    @property
    def is_masked(self) -> bool:
        return self.copy not in (None, self.sha256)


class CodeChange(NamedTuple):
    """A change to the code. `before` and `after` are digests, or for the kind `model_fn` the functions' names."""

    kind: Literal["edited", "added", "removed", "package", "model_fn"]
    name: str
    before: str | None
    after: str | None

    @property
    def is_of_a_file(self) -> bool:
        return self.kind in ("edited", "added", "removed")

    def __str__(self) -> str:
        if self.kind == "model_fn":
            return f"the model_fn was {self.before} and is {self.after}"
        return f"{self.name} was {self.kind}" if self.is_of_a_file else f"the package {self.name} has other code"


def summary_of(changes: Sequence[CodeChange]) -> str:
    rest = len(changes) - _SHOWN_CHANGES
    return ", ".join(map(str, changes[:_SHOWN_CHANGES])) + f", and {rest} more" * (rest > 0)


def has_files(launch: Launch) -> bool:
    """Returns whether the launch recorded its source files. Other trainers and early harness versions did not."""
    return "files" in launch.code


def files_of(launch: Launch) -> dict[str, SourceFile]:
    """Returns the launch's files by name. If it imported two versions of a file, the later one is returned."""
    return {name: file for part in _parts(launch) for name, file in _files_in(part)}


def changes_of(launch: Launch) -> list[CodeChange]:
    return [_typed(CodeChange, change) for part in _parts(launch) for change in part.get("changes", ())]


def files_known_to(launch: Launch, launches: Sequence[Launch]) -> dict[str, SourceFile]:
    """Returns the launch's files, plus the unchanged files that only the launches before it imported."""
    earlier = [each for each in launches if each.number < launch.number]
    known: dict[str, SourceFile] = {}
    for each in (*(s.launch for s in history.step_ranges([*earlier, launch], launch.first_step)), launch):
        for change in changes_of(each):
            if (old := known.pop(change.name, None)) and change.kind == "edited":
                known[change.name] = SourceFile(change.after, old.place, left_out="it was edited, and not imported")
        renamed = set(each.code.get("former_names", ()))
        known = {name: file for name, file in known.items() if name not in renamed} | files_of(each)
    return known


def versions_in(launches: Iterable[Launch]) -> dict[str | None, SourceFile]:
    """Returns each version of a file that any of the launches has stored, by its digest."""
    parts = (part for launch in launches for part in _parts(launch))
    return {file.sha256: file for part in parts for _, file in _files_in(part) if file.copy}


def _parts(launch: Launch) -> list[Mapping[str, Any]]:
    return [launch.code, *(event.to_json() for event in launch.later_code)]


def _files_in(part: Mapping[str, Any]) -> list[tuple[str, SourceFile]]:
    return [(name, _typed(SourceFile, file)) for name, file in part.get("files", {}).items()]


def _typed(kind: Any, recorded: Mapping[str, Any]) -> Any:
    return kind(*(recorded.get(field) for field in kind._fields))
