"""Defines what a name in the user's code can stand for. None means that reading the code cannot determine it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from estimator_harness.tf1.checking.findings import Problem


@dataclass(frozen=True)
class Checked:
    """An object from TensorFlow, NumPy, Keras or the standard library, as the run would see it."""

    name: str
    value: Any = field(compare=False)


@dataclass(frozen=True)
class Unchecked:
    """An object from another installed package, which the checker never imports."""

    name: str


@dataclass(frozen=True)
class Known:
    """A value that follows from the versions, the platform or the file's own path."""

    value: Any


@dataclass(frozen=True)
class VersionTest:
    """A value that depends on a version, in a way that is too involved to work out."""


@dataclass(eq=False)
class Scope:
    outer: "Scope | None" = None
    is_class: bool = False
    names: "dict[str, Meaning]" = field(default_factory=dict)
    declared_global: set[str] = field(default_factory=set)
    has_unlisted_names: bool = False
    """Whether a `*` has imported names that are not known."""

    def inner(self, *, is_class: bool = False) -> "Scope":
        return Scope(self.outer if self.is_class else self, is_class)

    @property
    def outermost(self) -> "Scope":
        return self.outer.outermost if self.outer else self

    def holder_of(self, name: str) -> "Scope | None":
        return self if name in self.names else self.outer and self.outer.holder_of(name)

    def bind(self, name: str, meaning: "Meaning") -> None:
        (self.outermost if name in self.declared_global else self).names[name] = meaning

    def merge(self, other_branch: "dict[str, Meaning]") -> None:
        for name, meaning in other_branch.items():
            if self.names.setdefault(name, meaning) is not meaning:
                self.names[name] = _either(meaning, self.names[name])


@dataclass(eq=False)
class OwnModule:
    """One of the user's modules. A package has `folders`, and one without `__init__.py` has no file."""

    file: Path | None
    folders: tuple[Path, ...] = ()
    scope: Scope = field(default_factory=Scope)


Meaning = Checked | Unchecked | Known | VersionTest | OwnModule | Problem | None


def _either(first: Meaning, second: Meaning) -> Meaning:
    """Merges a name's meanings from two branches. An unsupported name counts even if only one branch chooses it."""
    if isinstance(second, Problem):
        return second
    if isinstance(first, Problem) or first == second:
        return first
    return first if isinstance(first, Checked) and isinstance(second, Checked) else None
