"""Reads the packages that a command line or a requirements file asks for."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from estimator_harness.base.errors import UsageError
from estimator_harness.base.text_files import read_text

_NESTED_FILE = re.compile(r"(?:--requirements?|-r)[=\s]*(.+)")
_EDITABLE = re.compile(r"^(--editable|-e)[=\s]*")
_URL = re.compile(r"[\w+]+://")
_PATH = re.compile(r"[.~/]|[^@;]*(/|\.(whl|zip|tar\.gz)$)")
_COMMENT_OR_HASH = re.compile(r"(^|\s)(#.*|--hash[=\s]\S+)")


@dataclass(frozen=True)
class Wanted:
    """One requested package."""

    text: str
    requirement: Requirement | None = None
    """The parsed requirement, or None for a URL or a path."""

    @classmethod
    def from_text(cls, text: str) -> "Wanted":
        return cls(text, Requirement(text))

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name) if self.requirement else ""

    @property
    def arguments(self) -> list[str]:
        return self.text.split(" ", 1) if self.text.startswith("-e ") else [self.text]

    @property
    def applies_here(self) -> bool:
        return not (self.requirement and self.requirement.marker) or self.requirement.marker.evaluate()

    @property
    def asks_for_a_version(self) -> bool:
        return bool(self.requirement and self.requirement.specifier)

    @property
    def pinned_version(self) -> str:
        specifiers = self.requirement.specifier if self.requirement else ()
        return next((each.version for each in specifiers if each.operator == "=="), "")

    def allows(self, version: str) -> bool:
        return not self.requirement or self.requirement.specifier.contains(version, prereleases=True)


def from_words(words: Sequence[str]) -> list[Wanted]:
    """Reads a command line such as `tqdm -r requirements.txt`."""
    rest = iter(words)
    takes_a_value = ("-r", "--requirement", "--requirements", "-e", "--editable")
    lines = [f"{word} {next(rest, '')}".strip() if word in takes_a_value else word for word in rest]
    return [package for line in lines for package in _from_line(line, Path.cwd(), "", ())]


def from_file(file: Path, within: tuple[Path, ...] = ()) -> Iterator[Wanted]:
    try:
        lines = read_text(file).splitlines()
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}.") from None
    for number, line in enumerate(lines, start=1):
        if line := _COMMENT_OR_HASH.sub("", line).removesuffix("\\").strip():
            yield from _from_line(line, file.parent, f"{file}, line {number}: ", (*within, file))


def name_in(line: str) -> str | None:
    try:
        return Wanted.from_text(_COMMENT_OR_HASH.sub("", line)).name
    except InvalidRequirement:
        return None


def _from_line(line: str, folder: Path, place: str, within: tuple[Path, ...]) -> Iterator[Wanted]:
    source = _EDITABLE.sub("", line)
    if nested := _NESTED_FILE.fullmatch(line):
        if (file := _absolute(nested[1], folder)) not in within:
            yield from from_file(file, within)
    elif source.startswith("-"):
        raise UsageError(f"{place}{line} names no package or file. Remove it; PIP_INDEX_URL selects a mirror.")
    elif _URL.match(source):
        yield Wanted(source)
    elif _PATH.match(source):
        yield Wanted("-e " * (source != line) + str(_absolute(source, folder)))
    else:
        try:
            yield Wanted.from_text(" ".join(source.split()))
        except InvalidRequirement:
            raise UsageError(f"{place}{line!r} is not a requirement. Write NAME or NAME==VERSION.") from None


def _absolute(path: str, folder: Path) -> Path:
    return Path(os.path.realpath(folder / os.path.expanduser(path)))  # noqa: PTH111 (`Path` raises for an unknown user.)
