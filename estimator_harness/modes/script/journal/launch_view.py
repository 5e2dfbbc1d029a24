"""Decides whether a launch sees an unfinished pass's folder as it was, or as it is.

A launch that continues the pass must see the checkpoints that the script saw at the same point before. A launch that
only evaluates, or that departs from the journal, must see the present ones. Which kind a launch is shows only in its
calls, so one that was given the wrong view starts again with the other.
"""

import functools
import hashlib
import json
import os
from typing import NoReturn

from estimator_harness.base import console
from estimator_harness.base.paths import AnyPath
from estimator_harness.modes.script.process.restart import first_command, restart

_VARIABLE = "ESTIMATOR_HARNESS_RUN_VIEWS"


@functools.cache
def command_digest() -> str:
    """Returns a digest of the script's command line. The journal holds no arguments, since they may be secret."""
    return hashlib.sha256(os.fsencode("\0".join(first_command()[1:]))).hexdigest()


def is_told_to_see_the_past(folder: AnyPath) -> bool:
    return _views().get(str(folder)) == ""


def known_departure(folder: AnyPath) -> str | None:
    """Returns how this launch departed from the folder's journal before it started again, or None."""
    return _views().get(str(folder)) or None


def restart_in_the_past(folder: AnyPath) -> NoReturn:
    console.say(f"The script continues an unfinished run in {folder}, so it starts again from that run's journal.")
    restart(**{_VARIABLE: json.dumps({**_views(), str(folder): ""})})


def restart_in_the_present(folder: AnyPath, departure: str) -> NoReturn:
    console.say(f"The script starts again from the latest checkpoint in {folder}, as {departure}.")
    restart(**{_VARIABLE: json.dumps({**_views(), str(folder): departure})})


@functools.cache
def _views() -> dict[str, str]:
    """Returns the view of each folder for which this launch has started again: a departure, or "" for the past."""
    return dict(json.loads(os.environ.pop(_VARIABLE, "{}")))
