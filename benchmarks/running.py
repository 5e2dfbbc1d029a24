"""Starts a timed program, follows its stamps, and lets several take turns on the machine."""

import contextlib
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.stamps import MARK, peak_bytes

ROOT = Path(__file__).resolve().parent.parent


class Failed(Exception):
    """Raised when a benchmark cannot give a valid figure."""


class Stamp(NamedTuple):
    event: str
    value: float
    time: float


@dataclass(frozen=True)
class Program:
    words: Sequence[str | Path]
    variables: Mapping[str, str] = field(default_factory=dict)


class Running:
    """A started program whose stamps can be read. Leaving the `with` block kills the program."""

    def __init__(self, program: Program) -> None:
        self.seen: list[Stamp] = []
        self._words = list(map(str, program.words))
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed on exit
        self.began = time.monotonic()
        variables = {**os.environ, **program.variables}
        self._process = subprocess.Popen(
            self._words, cwd=ROOT, env=variables, stdout=subprocess.PIPE, stderr=self._errors, text=True
        )

    def __enter__(self) -> "Running":
        return self

    def __exit__(self, *_error: object) -> None:
        self._signal(signal.SIGKILL)
        self._process.__exit__(None, None, None)
        self._errors.close()

    def take(self, event: str, count: int) -> list[Stamp]:
        """Waits for the next `count` stamps of `event`, and returns them."""
        stamps = self._stamps(event)
        return [next(stamps) for _ in range(count)]

    def values(self, event: str) -> list[float]:
        return [stamp.value for stamp in self.seen if stamp.event == event]

    def pause(self) -> None:
        self._signal(signal.SIGSTOP)

    def turn(self, steps: int) -> list[Stamp]:
        """Lets the paused program finish its step and run `steps` more.

        Returns all stamps from that step's on, and then one of the peak memory so far.
        """
        resumed = time.monotonic()
        self._signal(signal.SIGCONT)
        next(stamp for stamp in self._stamps("step") if stamp.time > resumed)
        first = len(self.seen) - 1
        self.take("step", steps)
        self.pause()
        return [*self.seen[first:], Stamp("peak", self.peak_bytes(), self.seen[-1].time)]

    def peak_bytes(self) -> int:
        return peak_bytes(self._process.pid)

    def preempt(self) -> None:
        self._process.terminate()
        self.finish(status=75)

    def finish(self, status: int = 0) -> None:
        self._process.communicate()
        if self._process.returncode != status:
            raise self._failure("failed")

    def _stamps(self, event: str) -> Iterator[Stamp]:
        for line in self._process.stdout or ():
            if f"{MARK} " in line:  # Horovod puts the rank before it.
                name, value, moment = line.partition(f"{MARK} ")[2].split()
                self.seen.append(stamp := Stamp(name, float(value), float(moment)))
                if not math.isfinite(stamp.value):  # Such numbers compute at another speed.
                    raise self._failure("diverged")
                if name == event:
                    yield stamp
        raise self._failure(f"ended too early, with status {self._process.wait()}")

    def _failure(self, how: str) -> Failed:
        self._errors.seek(0)
        return Failed(f"{self._errors.read()[-3000:]}\n{' '.join(self._words)} {how}.")

    def _signal(self, number: int) -> None:
        for member in _family(self._process.pid) if self._process.returncode is None else ():
            with contextlib.suppress(ProcessLookupError):
                os.kill(member, number)


def _family(parent: int) -> list[int]:
    """Returns the ids of a process and all its descendants. Horovod's ranks leave their launcher's process group."""
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            children.setdefault(int(path.read_text().rpartition(")")[2].split()[1]), []).append(int(path.parent.name))
    family = [parent]
    for member in family:
        family.extend(children.get(member, ()))
    return family


def take_turns(programs: Mapping[str, Program], turns: int, steps: int, warm_up: int = 3) -> dict[str, list[float]]:
    """Returns each program's seconds per step in each turn."""
    stamps = turns_of(programs, turns, steps, warm_up)
    return {name: [(turn[-1].time - turn[0].time) / steps for turn in series] for name, series in stamps.items()}


def turns_of(programs: Mapping[str, Program], turns: int, steps: int, warm_up: int) -> dict[str, list[list[Stamp]]]:
    """Returns the stamps of each turn of each program.

    One program runs while the others are paused, so that the machine's slow spells affect all of them alike.
    """
    with contextlib.ExitStack() as stack:
        running = {}
        for name, program in programs.items():
            running[name] = stack.enter_context(Running(program))
            running[name].take("step", warm_up)
            running[name].pause()
        sizes = {name: told for name, each in running.items() if (told := each.values("parameters"))}
        if len({tuple(size) for size in sizes.values()}) > 1:
            raise Failed(f"The networks differ in their numbers of parameters: {sizes}")
        stamps: dict[str, list[list[Stamp]]] = {name: [] for name in running}
        for turn in range(turns):
            for name in list(running)[:: -1 if turn % 2 else 1]:
                stamps[name].append(running[name].turn(steps))
        return stamps
