"""Outcomes that end a launch with one message and no traceback."""

import difflib
from collections.abc import Iterable


class HarnessError(Exception):
    """The run cannot go on, and the message says all there is to know."""

    exit_status = 1


class UsageError(HarnessError, ValueError):
    """A flag or an input file is wrong. The message names it, its value and the fix."""

    exit_status = 2


class Stopped(HarnessError):
    """A signal ended the launch, and the run can be continued."""

    exit_status = 75  # EX_TEMPFAIL, which schedulers read as "try again".


class Diverged(HarnessError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(f"{what} is not finite at step {step}, and that step was not saved. Lower the learning rate.")


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, if one is near.

    >>> did_you_mean("Cosin", ["cosine", "fixed"])
    ' Did you mean cosine?'
    """
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {prefix}{by_lower_case[nearest[0]]}?" if nearest else ""
