"""Guesses which run a command continues, since the seed is needed before the script names its run folder.

A missing guess costs one restart of the script. A wrong one could give two fresh runs the same seed, so this module
guesses only where it has evidence.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_harness.base.errors import HarnessError
from estimator_harness.modes.script.process.last_launch import LastLaunch
from estimator_harness.modes.script.record.seed import recorded_seed
from estimator_harness.run_folder import history


class Guess(NamedTuple):
    """The run that a command probably continues."""

    seed: int
    folder: str
    is_finished: bool
    comes_first: bool
    """Whether the script is known to continue the run with the first Estimator that it makes."""


def guess_run(arguments: Sequence[str], last: LastLaunch) -> Guess | None:
    """Looks for a run in the local folders that the script's arguments name, and then in those of its last launch."""
    for role, text in _with_roles(arguments):
        guess = _run_in(text)
        if guess and _was_named_as(role, guess.folder) and not (guess.is_finished and last.continues is False):
            return guess
    for index, text in enumerate(last.folders):
        # Until a script has continued a run, it may be one that makes a new folder at each launch.
        if (guess := _run_in(text)) and (last.continues or not (guess.is_finished or last.may_be_running())):
            return guess._replace(comes_first=bool(last.continues) and index == 0)
    return None


def _with_roles(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yields each value with the name of its flag, or else with its position.

    >>> list(_with_roles(["data", "--out", "a", "--init=b"]))
    [('0', 'data'), ('out', 'a'), ('init', 'b')]
    """
    flag = ""
    for position, word in enumerate(arguments):
        name, equals, value = word.lstrip("-").partition("=")
        if equals:
            yield name, value
        elif not word.startswith("-"):
            yield flag or str(position), word
        flag = name if word.startswith("-") and not equals else ""


def _run_in(text: str) -> Guess | None:
    try:
        folder = Path(os.path.expanduser(text)).resolve()  # noqa: PTH111 - never raises
        if not text or not (folder / history.FILE_NAME).is_file() or (seed := recorded_seed(folder)) is None:
            return None
        ends = [launch.end for launch in history.read(folder)[-1:]]
    except (OSError, RuntimeError, ValueError, HarnessError):  # An argument can be any text.
        return None
    return Guess(seed, str(folder), any(end and end.ended == "finished" for end in ends), comes_first=False)


def _was_named_as(role: str, folder: str) -> bool:
    """Returns whether a launch in `folder` had it, or a folder that has since moved, as its argument of that role.

    That tells a run's own folder from one that a new run only starts from, as in `--init_checkpoint=old_run`.
    """
    for launch in history.read(Path(folder)):
        for earlier_role, text in _with_roles((launch.start.argv or ())[1:]):
            path = os.path.realpath(Path(launch.start.cwd or "", os.path.expanduser(text)))  # noqa: PTH111
            if earlier_role == role and text and (path == folder or not os.path.exists(path)):  # noqa: PTH110
                return True
    return False
