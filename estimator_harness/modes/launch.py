"""One launch of a workload, from its settings to its result.

Rank 0 reserves the run folder, makes the plan, and sends the plan to the other ranks. Then every rank executes it.
The modules that need TensorFlow are imported inside functions, so that a usage error is reported before it loads.
"""

import contextlib
import tempfile
from pathlib import Path

from estimator_harness.api.result import Result
from estimator_harness.base import console
from estimator_harness.base.paths import as_path
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.modes.start_checkpoint import read_shapes, skip_damaged_checkpoints, writing_imported_checkpoint
from estimator_harness.planning.cache import PlanningCache
from estimator_harness.planning.continuation import UNFINISHED_RUN
from estimator_harness.planning.fixed_changes import FixedChangesRefused
from estimator_harness.planning.folder_checks import check_urls
from estimator_harness.planning.inheritance.kept_flags import explaining_kept_flags, report_kept_flags
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Plan
from estimator_harness.planning.planner import make_plan
from estimator_harness.planning.shared_plan import SharedPlan, follow, shared_plan_of
from estimator_harness.run_folder.lock import RunLock
from estimator_harness.toolkit.file_cache import set_cache_writable


def launch(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    """Runs this rank's part of the launch. The result is empty on the ranks other than 0."""
    console.set_quiet(invocation.given.quiet)
    set_cache_writable(not invocation.given.dry_run)
    return (_launch_as_chief if cluster.is_chief else _launch_as_worker)(invocation, cluster, signal)


def _launch_as_chief(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    given = invocation.given
    check_urls(given)
    with contextlib.closing(RunLock(as_path(given.model_dir or ""))) as lock, signal.interrupting():
        if given.model_dir and not invocation.workload.flag_instead_of_training(given):
            lock.reserve()
        cache = PlanningCache()
        plan = _plan(invocation, cluster, signal, cache)
        signal.check()

        # TensorFlow loads here, after every check that can be made without it.
        from estimator_harness.modes.execute import execute

        plan = skip_damaged_checkpoints(plan, cache)
        del cache  # The cache may hold data that only a discarded plan used.
        _announce_what_is_continued(plan)
        console.set_quiet(plan.settings.quiet)
        with (
            writing_imported_checkpoint(plan) as plan,
            explaining_kept_flags(plan.opened_data.settings, invocation.flag_set),
        ):
            if cluster.shard.count > 1:
                cluster.from_chief(shared_plan_of(plan))
            return execute(plan, cluster, lock, signal)


def _launch_as_worker(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    from estimator_harness.modes.execute import execute

    with tempfile.TemporaryDirectory(prefix="rank-") as folder, signal.interrupting():
        shared_plan: SharedPlan = cluster.from_chief(None)
        plan = follow(shared_plan, invocation, Path(folder))
        del shared_plan  # The shared plan holds a whole checkpoint, whose memory training may need.
        if plan:
            execute(plan, cluster, RunLock(Path(folder)), signal)
    return Result()


def _plan(invocation: Invocation, cluster: Cluster, signal: StopSignal, cache: PlanningCache) -> Plan:
    """Returns the plan. A refusal of changed flags also says whether the checkpoint fits the changed network."""
    try:
        return make_plan(invocation, {}, read_shapes=read_shapes, cache=cache)
    except FixedChangesRefused as refusal:
        if not refusal.may_fit:
            raise
        from estimator_harness.modes.trial_graph import checkpoint_fits

        raise FixedChangesRefused(refusal.plan, fits=checkpoint_fits(refusal.plan, cluster, signal)) from None


def _announce_what_is_continued(plan: Plan) -> None:
    settings = plan.opened_data.settings
    if (flag := plan.workload.resume_flag) and settings.origin_of(flag) == UNFINISHED_RUN:
        console.tell(f"Continuing the unfinished run in {plan.model_dir}. To start afresh instead, add --no{flag}.")
    report_kept_flags(settings, plan.invocation.flag_set)
