"""Outcomes that end a launch with one message and no traceback."""

import difflib
import errno
import re
import traceback
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from estimator_harness.base.masking.text import mask_message

_SHOWN_EXAMPLES = 64


class HarnessError(Exception):
    """The run cannot go on, and the message says all there is to know."""

    exit_status = 1

    def __str__(self) -> str:
        """Messages quote values and are written to logs and to the history, so the secrets in them are masked."""
        return mask_message(super().__str__())


class UsageError(HarnessError, ValueError):
    """A flag or an input file is wrong. The message names it, its value and the fix."""

    exit_status = 2


class Unsupported(UsageError):
    """A script uses a part of TensorFlow that cannot be had."""


class Stopped(HarnessError):
    """A signal ended the launch, and the run can be continued."""

    exit_status = 75  # EX_TEMPFAIL, which schedulers read as "try again".

    def __init__(self, signal: str, step: int | None, advice: str = "") -> None:
        state = "nothing left to save" if step is None else f"step {step} saved"
        super().__init__(f"Stopped by {signal} with {state}. {advice}".strip())
        self.signal = signal
        self.step = step

    def __str__(self) -> str:
        """The advice holds a command that is masked already, by the flags' declarations, and must stay runnable."""
        return str(self.args[0])


class Interrupted(BaseException):
    """A signal came during work that the next launch can redo. No `except Exception` may swallow it."""


class Diverged(HarnessError):
    def __init__(self, what: str, step: int, examples: Sequence[str] = ()) -> None:
        lines = [f"{what} is not finite at step {step}, and that step was not saved."]
        if examples:
            lines[0] += " Lower the learning rate, or check the step's batch:"
            lines += examples[:_SHOWN_EXAMPLES]
        if len(examples) > _SHOWN_EXAMPLES:
            lines.append(f"and {len(examples) - _SHOWN_EXAMPLES} more, which history.jsonl lists")
        super().__init__("\n  ".join(lines))
        self.step = step
        self.examples = examples


class WriteFailed(HarnessError):
    def __init__(self, folder: object, cause: Exception) -> None:
        # By the text, because TensorFlow's errors carry no number.
        reason = str(getattr(cause, "message", cause)).strip().splitlines()[-1].strip()
        if re.search("No space left|quota exceeded", str(cause)) or getattr(cause, "errno", None) == errno.ENOSPC:
            problem = f"The disk that holds {folder} is full. Free some space, or keep fewer checkpoints"
        elif re.search("Read-only file system|Permission denied|Operation not permitted", str(cause)):
            problem = f"{folder} is read-only ({reason}). Make it writable"
        else:
            problem = f"Writing to {folder} failed: {reason}. Mend that"
        super().__init__(f"{problem}, and run the same command again. The last good checkpoint is intact.")


class Outcome(NamedTuple):
    """How a process ended."""

    status: int = 0
    report: str = ""
    """For stderr."""
    cause: str = ""
    """For the history. It quotes only our own messages, as another's may hold anything."""

    @classmethod
    def of(cls, error: BaseException, rank: int = 0) -> "Outcome":
        where = f"Rank {rank}: " if rank else ""
        if isinstance(error, Reported):
            return cls(error.exit_status, "", str(error))
        if isinstance(error, Stopped):
            return cls(error.exit_status, str(error), str(error))
        if isinstance(error, HarnessError):
            return cls(error.exit_status, f"Error: {where}{error}", f"{where}{error}")
        if isinstance(error, KeyboardInterrupt | Interrupted):
            return cls(1, "Interrupted.", f"{where}{type(error).__name__}")
        return cls(1, where + "".join(traceback.format_exception(error)).rstrip(), f"{where}{type(error).__name__}")


class Reported(HarnessError):
    """The cause has been printed already: by `doctor`, or by rank 0 for the rank that ended the job."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.cause)
        self.exit_status = outcome.status


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that offers the nearest known word, if one is near.

    >>> did_you_mean("Cosin", ["cosine", "fixed"])
    ' Did you mean cosine?'
    """
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {prefix}{by_lower_case[nearest[0]]}?" if nearest else ""
