"""The errors that end a launch with one message and no traceback, and their exit statuses."""

import difflib
import errno
import re
import traceback
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from estimator_harness.base.masking.text import mask_message

_SHOWN_EXAMPLES = 64


class HarnessError(Exception):
    """An error that ends a launch. The command line prints its message without a traceback."""

    exit_status = 1
    """The exit status of the process that this error ends."""

    def __str__(self) -> str:
        """Returns the message with secrets masked, since messages quote values and go to logs and the history."""
        return mask_message(super().__str__())


class UsageError(HarnessError, ValueError):
    """A flag or an input file is wrong, and the process exits with status 2.

    The message should name the flag or file, the wrong value and the fix.
    """

    exit_status = 2
    """The exit status of a usage error."""


class Unsupported(UsageError):
    """A script uses a part of TensorFlow that is not available."""


class Stopped(HarnessError):
    """A signal ended the launch, and the run can be resumed.

    Args:
        signal: The name of the signal.
        step: The step that was saved, or None if there was nothing left to save.
        advice: A sentence to append to the message, such as how to resume.
    """

    exit_status = 75
    """The exit status `EX_TEMPFAIL`, which schedulers read as "try again"."""

    def __init__(self, signal: str, step: int | None, advice: str = "") -> None:
        state = "nothing left to save" if step is None else f"step {step} saved"
        super().__init__(f"Stopped by {signal} with {state}. {advice}".strip())
        self.signal = signal
        """The name of the signal, such as `SIGTERM`."""
        self.step = step
        """The step that was saved, or None if there was nothing left to save."""

    def __str__(self) -> str:
        """Returns the message unchanged. The command in the advice is already masked, and must stay runnable."""
        return str(self.args[0])


class Interrupted(BaseException):
    """A signal arrived during work that the next launch can redo.

    This derives from `BaseException` so that no `except Exception` swallows it.
    """


class Diverged(HarnessError):
    """The loss or another value became NaN or infinite. The message lists the examples of the step's batch."""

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
    """A write to the run folder failed. The message names the cause, such as a full disk."""

    def __init__(self, folder: object, cause: Exception) -> None:
        # The cause is recognized by its text, because TensorFlow's errors carry no errno.
        reason = str(getattr(cause, "message", cause)).strip().splitlines()[-1].strip()
        if re.search("No space left|quota exceeded", str(cause)) or getattr(cause, "errno", None) == errno.ENOSPC:
            problem = f"The disk that holds {folder} is full. Free some space, or keep fewer checkpoints"
        elif re.search("Read-only file system|Permission denied|Operation not permitted", str(cause)):
            problem = f"{folder} is read-only ({reason}). Make it writable"
        else:
            problem = f"Writing to {folder} failed: {reason}. Fix that"
        super().__init__(f"{problem}, and run the same command again. The last good checkpoint is intact.")


class Outcome(NamedTuple):
    """Describes how a process ended."""

    status: int = 0
    """The exit status."""
    report: str = ""
    """The text to print on stderr."""
    cause: str = ""
    """The text to record in the history. Other libraries' messages may hold anything, so only their type is named."""

    @classmethod
    def of(cls, error: BaseException, rank: int = 0) -> "Outcome":
        """Returns the outcome of a process that `error` ended on the given rank."""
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
    """An error whose cause is already printed, by `doctor` or by rank 0 on behalf of the rank that failed."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.cause)
        self.exit_status = outcome.status


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    """Returns a sentence that suggests the known word closest to `word`, or an empty string if none is close.

    The sentence starts with a space, so that it can be appended to a message.

    Args:
        word: The word that the user typed. Case is ignored.
        known: The valid words.
        prefix: Text to put before the suggested word, such as `--`.

    >>> did_you_mean("Cosin", ["cosine", "fixed"])
    ' Did you mean cosine?'
    """
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {prefix}{by_lower_case[nearest[0]]}?" if nearest else ""
