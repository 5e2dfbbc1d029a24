"""Collects errors and warnings about many files, so that one message can name them all."""

import collections
import contextlib
from collections.abc import Iterator, Sequence

from estimator_harness import BadFiles, warn

_SHOWN_NAMES = 3


@contextlib.contextmanager
def collecting(problems: list[str]) -> Iterator[None]:
    """Catches a `BadFiles` error in the block, and adds the error's problems to the list."""
    try:
        yield
    except BadFiles as error:
        problems += error.args


def warn_by_case(warnings_by_case: Sequence[tuple[str, Sequence[str]]]) -> None:
    """Prints each distinct warning once, with the names of the cases that it applies to."""
    names = collections.defaultdict(list)
    for name, warnings in warnings_by_case:
        for warning in warnings:
            names[warning].append(name)
    for warning, found in names.items():
        warn(f"{first_few(found)}: {warning}.")


def first_few(names: Sequence[str]) -> str:
    """Lists the first three names, and counts the rest."""
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more
