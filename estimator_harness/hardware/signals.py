"""Turns SIGTERM, SIGINT and SIGUSR1 into a stop that loses nothing."""

import _thread
import contextlib
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from estimator_harness.base.errors import Interrupted, Stopped

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
_RETRY_SECONDS = 0.05
_ECHO_SECONDS = 0.02  # `timeout` and other wrappers deliver one Ctrl-C twice.


class StopSignal:
    """Listens within its `with` block. A signal is only noted, except within `interrupting`."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._interrupts = False
        self._is_left_to_the_chief = False
        self._speaks = True
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> "StopSignal":
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                self._undo.callback(signal.signal, number, signal.signal(number, self._receive) or signal.SIG_DFL)
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            self._undo.callback(os.close, writer)
            self._undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
            threading.Thread(target=self._watch, args=[reader], daemon=True).start()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # A rank of -np starts with them blocked.
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @contextlib.contextmanager
    def interrupting(self, at_once: bool = True) -> Iterator[None]:
        """Raises `Interrupted` wherever the block is when a signal comes. `False` suspends that."""
        self.check()
        before, self._interrupts = self._interrupts, at_once
        try:
            yield
        finally:
            self._interrupts = before and not self.ends_work

    @property
    def ends_work(self) -> bool:
        return self.received is not None and not self._is_left_to_the_chief

    def check(self) -> None:
        if self.ends_work:
            self._interrupts = False
            raise Interrupted

    def leave_to_the_chief(self) -> None:
        """A signal is then only noted. A rank that stopped by itself would leave the others waiting."""
        self._is_left_to_the_chief, self._speaks = True, False

    def adopt(self, number: int) -> None:
        """Acts as if another rank's signal had come here. Any thread may call it."""
        if not self.received:
            self.received = signal.Signals(number)
            self._wake_main_thread()

    def abort(self) -> None:
        """Ends what a signal would, because the job is over."""
        self._is_left_to_the_chief = False
        self.received = self.received or signal.SIGTERM
        self._wake_main_thread()

    def ignore_from_now_on(self) -> None:
        self._undo.close()
        if threading.current_thread() is threading.main_thread():
            ignore_signals()

    def stopped(self, saved_step: int | None, advice: str = "") -> Stopped:
        assert self.received
        return Stopped(self.received.name, saved_step, advice)

    def _wake_main_thread(self) -> None:
        if self._interrupts:
            _thread.interrupt_main(signal.SIGUSR1)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received = self.received or signal.Signals(number)
        if not (self._interrupts and self.ends_work):
            return
        if _is_importing(frame):
            # An exception in the middle of an extension module's start-up can crash the process.
            retry = threading.Timer(_RETRY_SECONDS, _thread.interrupt_main, [signal.SIGUSR1])
            retry.daemon = True
            retry.start()
        else:
            self.check()

    def _watch(self, reader: int) -> None:
        """On a thread, because Python's handlers wait until the step that is running has returned."""
        first_sigint_at = None
        with open(reader, "rb", buffering=0) as numbers:
            while number := numbers.read(1):
                if number[0] in SIGNALS:
                    self.received = self.received or signal.Signals(number[0])
                if number[0] != signal.SIGINT:
                    continue
                if first_sigint_at is None:
                    first_sigint_at = time.monotonic()
                    self._say(b"\nStopping. A second Ctrl-C stops at once, without saving.\n")
                elif time.monotonic() - first_sigint_at > _ECHO_SECONDS:
                    show_cursor = b"\x1b[?25h" * os.isatty(2)
                    self._say(show_cursor + b"\nStopped at once. The next launch continues from the last checkpoint.\n")
                    os._exit(1)

    def _say(self, text: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(2, text * self._speaks)


def ignore_signals() -> None:
    """For the end of the process, where a signal could only replace the exit status."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _is_importing(frame: Any) -> bool:
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame))
