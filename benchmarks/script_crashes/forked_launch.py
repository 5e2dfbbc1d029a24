"""Launches a script under `run` in a fork of this process, which saves the seconds of importing TensorFlow."""

import importlib
import os
import runpy
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.script_crashes import phases
from estimator_harness.commands import run_script
from estimator_harness.compat import is_classic
from estimator_harness.modes.script.kernels import prepare_script_environment
from estimator_harness.modes.script.process.ending import watch_ending
from estimator_harness.modes.script.quiet import quieten
from estimator_harness.tf1.enabling import enable_estimator

_PATIENCE_SECONDS = 300


class InChild(BaseException):
    """Unwinds the forked child to the top, so that the script runs there and the interpreter exits as it would."""

    def __init__(self, run: Callable[[], None]) -> None:
        self.run = run


def preload(*, tf1: bool) -> None:
    """Imports TensorFlow as a launch would. The exit handlers come first, as they do under `run`."""
    watch_ending()
    quieten()
    prepare_script_environment()
    enable_estimator(tf1=tf1)
    for name in ("tensorflow", "tensorflow_estimator", "keras" if is_classic() else "tf_keras"):
        importlib.import_module(name)


class ForkedLaunch:
    """A running launch. `words` are those after `run`, and its output is appended to `log`."""

    def __init__(self, words: list[str], log: Path) -> None:
        self.began = time.time()
        self.phase = phases.START_UP
        reader, writer = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            os.close(reader)
            raise InChild(lambda: _run(words, log, writer))
        os.close(writer)
        self._pipe = os.fdopen(reader, "rb", buffering=0)

    def announcements(self) -> Iterator[str]:
        """Yields each phase as the launch enters it, until the launch ends. A launch that hangs is aborted."""
        while True:
            if not select.select([self._pipe], [], [], _PATIENCE_SECONDS)[0]:
                self.send(signal.SIGABRT)
            if not (phase := self._pipe.readline().decode().strip()):
                return
            if phase != phases.SAVING:
                self.phase = phase
            yield phase

    def catch_up(self) -> None:
        """Reads the announcements that have already arrived."""
        announcements = self.announcements()
        while select.select([self._pipe], [], [], 0)[0]:
            if next(announcements, None) is None:
                return

    def send(self, number: int) -> None:
        os.kill(self._pid, number)

    def wait(self) -> int:
        """Returns the exit status, or the negated signal that ended the launch."""
        for _ in self.announcements():
            pass
        self._pipe.close()
        return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])


def _run(words: list[str], log: Path, pipe: int) -> None:
    announcer = phases.Announcer(pipe)
    announcer.announce(phases.START_UP)
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    command, variables = run_script.interpreter_for(words)
    os.environ.update(variables)
    sys.argv = command[1:]
    sys.path.insert(0, str(Path(command[1]).parent))
    run_script.prepare_interpreter(command)
    announcer.install()
    try:
        runpy.run_path(command[1], run_name="__main__")
    finally:
        announcer.announce(phases.EXITING)
