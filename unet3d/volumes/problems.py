"""Collects what is wrong or odd in many files, so that one message can name them all."""

import collections
import contextlib
from collections.abc import Iterator, Sequence

from estimator_harness import BadFiles, warn

_SHOWN_NAMES = 3


@contextlib.contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """Adds the problems of a `BadFiles` error to the list, and goes on."""
    try:
        yield
    except BadFiles as error:
        problems += error.args


def warn_of_oddities(oddities_by_case: Sequence[tuple[str, Sequence[str]]]) -> None:
    names = collections.defaultdict(list)
    for name, oddities in oddities_by_case:
        for oddity in oddities:
            names[oddity].append(name)
    for oddity, found in names.items():
        warn(f"{some_of(found)}: {oddity}.")


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more
