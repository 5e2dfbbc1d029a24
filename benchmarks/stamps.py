"""Prints stamps: the lines by which a timed program reports what it has done, and when. It runs on Python 3.7."""

from __future__ import annotations

import time
from pathlib import Path

MARK = "stamp"


def stamp(event: str, value: float = 0) -> None:
    """Prints an event with a value and the time. On Linux, all processes read the same monotonic clock."""
    print(f"{MARK} {event} {value} {time.monotonic()}\n", end="", flush=True)  # One write, so that ranks do not mix.


def peak_bytes(process: int | str = "self") -> int:
    """Returns a process's peak resident memory. `getrusage` would also count what the parent held when it forked."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])
