"""The harness's voice. It goes to stderr, because users' scripts parse stdout."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import TextIO

from estimator_harness.base.masking.text import mask_message

_quiet = False
_muted = False


def set_quiet(quiet: bool) -> None:
    global _quiet
    _quiet = quiet


def mute() -> None:
    """For good, on the ranks that rank 0 speaks for."""
    global _muted
    _muted = True


@contextlib.contextmanager
def muted() -> Iterator[None]:
    global _muted
    before, _muted = _muted, True
    try:
        yield
    finally:
        _muted = before


def shows_progress_bar() -> bool:
    return not (_quiet or _muted) and sys.stderr.isatty()


def tell(message: str) -> None:
    """Prints a line of progress, unless `--quiet` is set."""
    if not _quiet:
        say(mask_message(message))


def warn(message: str) -> None:
    """Prints a line that `--quiet` does not hide."""
    say(f"Warning: {mask_message(message)}")


def say(line: str) -> None:
    try:
        if not _muted:
            print(f"{line}\n", end="", file=sys.stderr, flush=True)  # One write, as launchers label each.
    except OSError:  # Ctrl-C also ends the `tee` that reads us, and the checkpoint must still be written.
        send_nowhere(sys.stderr)


def send_nowhere(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def drop_stdout() -> None:
    """For when its reader has gone, which is no reason to end a run."""
    send_nowhere(sys.stdout)
    warn("stdout was closed, so its lines are dropped from here on.")


def labelled(headline: str, rows: Mapping[str, str]) -> str:
    width = max(10, *map(len, rows)) + 2
    lines = (f"  {label:<{width}}" + text.replace("\n", "\n  " + " " * width) for label, text in rows.items())
    return "\n".join([headline, *lines])


def size(count: float) -> str:
    """Of bytes.

    >>> size(999), size(2_350_000_000)
    ('999 B', '2.4 GB')
    """
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{unit != 'B':d}f} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    """
    >>> duration(3725.2), duration(59)
    ('1:02:05', '0:59')
    """
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"
