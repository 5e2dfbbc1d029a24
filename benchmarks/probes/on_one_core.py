"""Runs a workload pinned to one core, which is chosen by its rank."""

import os
import sys

from benchmarks.probes.stamped import run

if __name__ == "__main__":
    if "HOROVOD_RANK" in os.environ or "-np" not in sys.argv:  # The ranks inherit their supervisor's cores.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[int(os.environ.get("HOROVOD_RANK", 0))]])
    sys.exit(run())
