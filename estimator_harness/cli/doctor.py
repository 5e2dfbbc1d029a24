"""`doctor`: what this environment can do, and how to get what it lacks."""

from estimator_harness.lazy import lazy
from estimator_harness.workload import Command

COMMAND = Command(
    summary="Show versions, devices, Horovod and CPU kernels, with fixes.",
    flags=(),
    run=lazy("estimator_harness.runtime.examination:examine"),
)
