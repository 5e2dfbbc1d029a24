"""The harness's voice. It goes to stderr, because users' scripts parse stdout."""

import os
import sys

_quiet = False


def set_quiet(quiet: bool) -> None:
    global _quiet
    _quiet = quiet


def shows_progress_bar() -> bool:
    return not _quiet and sys.stderr.isatty()


def tell(message: str) -> None:
    """Prints a line of progress, unless `--quiet` is set."""
    if not _quiet:
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Prints a line that `--quiet` does not hide."""
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def drop_stdout() -> None:
    """For when its reader has gone, which is no reason to end a run."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    warn("stdout was closed, so its lines are dropped from here on.")


def duration(seconds: float) -> str:
    """
    >>> duration(3725.2), duration(59)
    ('1:02:05', '0:59')
    """
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
