"""What all parts of the state have in common. A part is one changeable aspect of an object, such as its attributes."""

from collections.abc import Iterable
from typing import Any, Protocol

MISSING: Any = object()
"""Stands for the value of a name that has none."""


class Unsaved(Exception):
    """A change cannot be saved or put back. The message continues a sentence that begins with the value's path."""


class Describing(Protocol):
    def describe(self, value: Any, was: Any = MISSING) -> Any:
        """Returns plain data for `value`, which has taken the place of `was`, or raises `Unsaved`."""

    def describe_or_name(self, value: Any, was: Any, path: str) -> Any:
        """Works like `describe`, but returns `MISSING` for a value that it names as unsaved."""

    def is_passing(self, value: Any) -> bool:
        """Returns whether a value is new, and consists only of things that are skipped."""

    def spend(self, size: int) -> None:
        """Counts `size` bytes against the limit of one call of `changes`."""


class Building(Protocol):
    def build(self, description: Any, present: Any = MISSING) -> Any:
        """Returns the value that was described. The skipped things in it are taken from `present`."""

    def is_passing(self, value: Any) -> bool: ...


class Part:
    """One aspect of `owner`. The part of an object that is new has an empty baseline."""

    def __init__(self, owner: Any, path: str) -> None:
        self.owner, self.path = owner, path

    def look(self) -> Iterable[tuple[str, Any]]:
        """Notes which values the part holds, and returns those to enter, each with its path."""
        return ()

    def remember(self) -> None:
        """Completes the baseline with whatever takes longer than `look`."""

    def change(self, describer: Describing) -> Any:
        """Returns plain data for what differs from the baseline, or None if nothing does, or raises `Unsaved`."""
        raise NotImplementedError

    def restore(self, change: Any, builder: Building, present: Any) -> None:
        """Makes the part equal to its baseline with `change`, or raises `Unsaved`.

        `present` is this part or, if the owner is new, the like part of the object whose place it takes.
        """
        raise NotImplementedError
