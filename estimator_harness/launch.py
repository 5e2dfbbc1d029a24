"""One launch of a workload: settings → plan → Estimator → run folder."""

from estimator_harness.options.settings import Settings
from estimator_harness.planning.planner import make_plan
from estimator_harness.runtime.cluster import join_cluster
from estimator_harness.workload import Workload


def launch(workload: Workload, settings: Settings) -> None:
    cluster = join_cluster()
    plan = make_plan(workload, settings)

    # TensorFlow loads here, once nothing that can be checked without it is left.
    from estimator_harness.training.execute import execute

    execute(plan, cluster)
