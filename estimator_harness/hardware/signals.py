"""Turns SIGTERM, SIGINT and SIGUSR1 into a graceful stop that loses no work."""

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
_DUPLICATE_SIGINT_SECONDS = 0.02  # `timeout` and other wrappers deliver one Ctrl-C twice.


class StopSignal:
    """Handles the stop signals within its `with` block.

    A signal is normally only recorded in `received`. Within `interrupting`, it also raises `Interrupted`.
    """

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._interrupts = False
        self._defers_to_chief = False
        self._prints_notices = True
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
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # A rank of -np starts with the signals blocked.
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @contextlib.contextmanager
    def interrupting(self, at_once: bool = True) -> Iterator[None]:
        """Makes a signal raise `Interrupted` anywhere in the block. A nested `at_once=False` block suspends this."""
        self.check()
        before, self._interrupts = self._interrupts, at_once
        try:
            yield
        finally:
            self._interrupts = before and not self.ends_work

    @property
    def ends_work(self) -> bool:
        """Whether a signal has arrived that this process must act on."""
        return self.received is not None and not self._defers_to_chief

    def check(self) -> None:
        """Raises `Interrupted` if a signal has arrived that this process must act on."""
        if self.ends_work:
            self._interrupts = False
            raise Interrupted

    def defer_to_chief(self) -> None:
        """Makes this rank only record signals, since a rank that stopped alone would leave the others waiting."""
        self._defers_to_chief, self._prints_notices = True, False

    def adopt(self, number: int) -> None:
        """Acts as if a signal that another rank received had arrived here. Any thread may call this."""
        if not self.received:
            self.received = signal.Signals(number)
            self._wake_main_thread()

    def abort(self) -> None:
        """Interrupts this rank as a signal would, even if it defers to the chief, because the job is over."""
        self._defers_to_chief = False
        self.received = self.received or signal.SIGTERM
        self._wake_main_thread()

    def ignore_from_now_on(self) -> None:
        self._undo.close()
        if threading.current_thread() is threading.main_thread():
            ignore_signals()

    def stopped(self, saved_step: int | None, advice: str = "") -> Stopped:
        """Returns the `Stopped` error for the signal that was received."""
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
        """Records signals on a thread, because Python's handlers run only after the current step has returned."""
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
                elif time.monotonic() - first_sigint_at > _DUPLICATE_SIGINT_SECONDS:
                    show_cursor = b"\x1b[?25h" * os.isatty(2)
                    self._say(show_cursor + b"\nStopped at once. The next launch continues from the last checkpoint.\n")
                    os._exit(1)

    def _say(self, text: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(2, text * self._prints_notices)


def ignore_signals() -> None:
    """Ignores the stop signals. At the end of a process, a signal could only replace the exit status."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _is_importing(frame: Any) -> bool:
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame))
