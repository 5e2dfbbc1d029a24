"""Starts the ranks for `-np` on this machine, passes signals on to them, and exits with their status.

`horovodrun` is not used, because it kills the ranks five seconds after a signal and turns every status into 1.
"""

import contextlib
import ctypes
import math
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

from estimator_harness.base.errors import HarnessError, UsageError
from estimator_harness.distributed.joining import why_not_horovod
from estimator_harness.hardware.signals import SIGNALS

_LOOPBACK = "127.0.0.1"
_PR_SET_PDEATHSIG = 1
_SECONDS_TO_FOLLOW = 10
_POLL_SECONDS = 0.01


def supervise(command: Sequence[str], count: int) -> int:
    """Runs `command` on `count` ranks, and returns the exit status of the whole job."""
    statuses = run_ranks(command, count)
    first, status = next(iter(statuses.items()))
    if status < 0:
        raise HarnessError(f"Rank {first} was killed by {signal.Signals(-status).name}.")
    return statuses[0] if statuses[0] >= 0 else status or 1


def run_ranks(command: Sequence[str], count: int, **streams: Any) -> dict[int, int]:
    """Runs `command` on `count` ranks, and returns each rank's exit status, in the order in which they ended."""
    ranks: list[subprocess.Popen[bytes]] = []
    with _collecting_signals() as signals, rendezvous_server(count) as variables:
        try:
            ranks.extend(_start(command, own, streams) for own in variables)
            return _wait_for(ranks, signals)
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()


@contextlib.contextmanager
def rendezvous_server(count: int) -> Iterator[list[dict[str, str]]]:
    """Runs Horovod's rendezvous server on the loopback interface, and yields each rank's environment variables."""
    if lack := why_not_horovod():
        raise UsageError(f"-np {count} asks for several processes, but {lack[0]}. {lack[1]}")
    from horovod.runner.common.util.hosts import HostInfo, get_host_assignments
    from horovod.runner.gloo_run import create_run_env_vars, create_slot_env_vars
    from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

    slots = get_host_assignments([HostInfo("localhost", count)], count)
    with RendezvousHTTPServer((_LOOPBACK, 0), RendezvousHandler, verbose=False) as server:
        server.init(slots)
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        common = create_run_env_vars(_LOOPBACK, ["lo"], str(server.server_address[1]))
        try:
            yield [{**common, **create_slot_env_vars(slot)} for slot in slots]
        finally:
            server.shutdown()


def _start(command: Sequence[str], variables: dict[str, str], streams: dict[str, Any]) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl

    def before_exec() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # Signals wait until the rank has its handlers.

    return subprocess.Popen(
        command,
        env={**os.environ, **variables},
        stdin=None if variables["HOROVOD_RANK"] == "0" else subprocess.DEVNULL,
        start_new_session=True,  # Otherwise a Ctrl-C would reach the rank twice: directly, and from here.
        preexec_fn=before_exec,
        **streams,
    )


@contextlib.contextmanager
def _collecting_signals() -> Iterator[list[int]]:
    received: list[int] = []
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                before = signal.signal(number, lambda number, _frame: received.append(number))
                undo.callback(signal.signal, number, before or signal.SIG_DFL)
        yield received


def _wait_for(ranks: Sequence[subprocess.Popen[bytes]], signals: list[int]) -> dict[int, int]:
    statuses: dict[int, int] = {}
    deadline = math.inf
    while len(statuses) < len(ranks):
        time.sleep(_POLL_SECONDS)
        while signals:
            _signal_all(ranks, signals.pop(0))
        ended = {number: rank.returncode for number, rank in enumerate(ranks) if rank.poll() is not None}
        statuses |= dict(sorted(ended.items(), key=lambda item: item[1]))
        if any(statuses.values()):  # After a failure the other ranks exit too, unless they are still connecting.
            deadline = min(deadline, time.monotonic() + _SECONDS_TO_FOLLOW)
        if time.monotonic() > deadline:
            _signal_all(ranks, signal.SIGKILL)
    return statuses


def _signal_all(ranks: Sequence[subprocess.Popen[bytes]], number: int) -> None:
    for rank in ranks:
        rank.send_signal(number)
