"""Trains two runs on one core each, which wait for each other after each step but exchange no gradients.

Only one of the two prints stamps.
"""

import os
import socket
import sys
import tempfile
from typing import Any

from benchmarks.probes.stamped import Stamps, run
from estimator_harness import Log


def _hook(other: socket.socket) -> Any:
    import tensorflow as tf

    class Barrier(tf.compat.v1.train.SessionRunHook):  # type: ignore[misc]
        def after_run(self, run_context: Any, run_values: Any) -> None:
            other.send(b".")
            if not other.recv(1):
                raise ConnectionError("The other run has ended.")

    return Barrier()


def main() -> int:
    ends = socket.socketpair()
    place = 0 if os.fork() else 1
    ends[1 - place].close()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[place]])
    sys.argv.append(f"--model_dir={tempfile.mkdtemp()}")
    return run(lambda _spec: _hook(ends[place]), log=(Stamps, Log)[place])


if __name__ == "__main__":
    sys.exit(main())
