"""Checks many input files in parallel, and reports all the bad ones in one message."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from estimator_harness.base.console import tell
from estimator_harness.base.errors import UsageError
from estimator_harness.run_folder.provenance.machine import count_cores

_Part = TypeVar("_Part")
_Result = TypeVar("_Result")

_SECONDS_BETWEEN_REPORTS = 10.0


class BadFiles(Exception):
    """Reports unusable files to `check_all`. Each argument is a string that names a file and its problem."""


def check_all(
    parts: Sequence[_Part],
    check: Callable[[_Part], _Result],
    what: str,
    *,
    shown: int | None = 10,
    threads: int | None = None,
    way_out: str | None = None,
) -> list[_Result]:
    """Calls `check` on every part in parallel threads, and returns the results in the order of `parts`.

    Args:
        parts: The things to check, such as files or groups of files.
        check: Checks one part and returns a result, or raises `BadFiles`.
        what: A plural noun for the parts, such as `shards`, for the progress messages.
        shown: The most problems that the error message lists. None lists all.
        threads: The number of threads. The default is one for each core, up to 16.
        way_out: Advice on how to do without a bad file, if removing it is not enough. It follows "Replace them, or".

    Raises:
        UsageError: At least one check raised `BadFiles`. All parts are checked first.
    """

    def attempt(part: _Part) -> _Result | BadFiles:
        try:
            return check(part)
        except BadFiles as error:
            return BadFiles(*error.args)  # The copy drops the traceback, whose frames hold all the data read.

    results: list[_Result] = []
    problems: list[str] = []
    reported = time.monotonic()
    pool = ThreadPoolExecutor(threads or min(16, count_cores()))
    try:
        for done, future in enumerate([pool.submit(attempt, part) for part in parts], start=1):
            if isinstance(outcome := future.result(), BadFiles):
                problems += outcome.args
            else:
                results.append(outcome)
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                tell(f"Read {done} of {len(parts)} {what}.")
    finally:
        pool.shutdown(cancel_futures=True)
    subject = "that file" if len(problems) == 1 else "them"
    advice = f"Replace {subject}, or {way_out}" if way_out else f"Replace or remove {subject}"
    if len(problems) == 1:
        raise UsageError(f"{problems[0]}. {advice}.")
    if problems:
        listed = problems[:shown]
        more = [f"and {len(problems) - len(listed)} more"] if len(problems) > len(listed) else []
        raise UsageError("\n  ".join([f"{len(problems)} files cannot be used. {advice}:", *listed, *more]))
    return results
