"""Defines the results of a check."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Problem:
    """Something in the user's code that will not work."""

    message: str
    raises: type[Exception]
    """The exception that the run would raise, which decides whether a `try` handles the problem."""
    name: str = ""
    """The dotted name that is at fault. The problem is dropped if the code assigns that name itself."""
    is_missing_package: bool = False
    requirement: str = ""
    """The package to install, if that is the fix."""


class Finding(NamedTuple):
    file: Path
    line: int
    problem: Problem


class OffThePath(NamedTuple):
    """An import of the user's own module, which works once `folder` is on `PYTHONPATH`."""

    file: Path
    line: int
    module: str
    folder: Path


@dataclass
class Results:
    files: set[Path] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)
    off_the_path: list[OffThePath] = field(default_factory=list)
