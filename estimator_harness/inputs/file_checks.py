"""Checks many input files side by side, and reports all the bad ones in one message."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from estimator_harness.console import tell
from estimator_harness.errors import UsageError
from estimator_harness.provenance.machine import count_cores

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_SECONDS_BETWEEN_REPORTS = 10.0


class BadFiles(Exception):
    """Each argument names a file and what is wrong with it."""


def check_all(
    parts: Sequence[_Part],
    check: Callable[[_Part], _Result],
    what: str,
    *,
    shown: int | None = 10,
    threads: int | None = None,
) -> list[_Result]:
    """The results in order, unless a `check` raises `BadFiles`.

    Args:
        what: Names the parts in the progress lines.
        shown: How many problems the message lists; `None` is all.
        threads: By default one a core, and 16 at most.
    """
    results: list[_Result] = []
    problems: list[str] = []
    reported = time.monotonic()
    pool = ThreadPoolExecutor(threads or min(16, count_cores()))
    try:
        for done, future in enumerate([pool.submit(check, part) for part in parts], start=1):
            try:
                results.append(future.result())
            except BadFiles as error:
                problems += error.args
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                tell(f"Read {done} of {len(parts)} {what}.")
    finally:
        pool.shutdown(cancel_futures=True)
    if len(problems) == 1:
        raise UsageError(f"{problems[0]}. Replace or remove that file.")
    if problems:
        listed = problems[:shown]
        more = [f"and {len(problems) - len(listed)} more"] if len(problems) > len(listed) else []
        raise UsageError(
            "\n  ".join([f"{len(problems)} files cannot be used. Replace or remove them:", *listed, *more])
        )
    return results
