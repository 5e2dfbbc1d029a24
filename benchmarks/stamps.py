"""The lines by which a timed program tells what it has done, and when. It needs only the standard library."""

import time
from pathlib import Path

MARK = "stamp"


def stamp(event: str, value: float = 0) -> None:
    """On Linux, all processes read the same monotonic clock."""
    print(f"{MARK} {event} {value} {time.monotonic()}\n", end="", flush=True)  # One write, so that ranks do not mix.


def peak_bytes(process: int | str = "self") -> int:
    """Of resident memory. `getrusage` would also count what the parent held when it forked."""
    return 1024 * int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])
