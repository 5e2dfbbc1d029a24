"""One launch of a workload: settings → plan → Estimator → run folder."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from estimator_harness.api.result import Result
from estimator_harness.base import console
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import as_path
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.planning.continuation import UNFINISHED_RUN
from estimator_harness.planning.fixed_changes import FixedChangesRefused
from estimator_harness.planning.folder_checks import check_urls
from estimator_harness.planning.inheritance.kept_flags import naming_kept_flags, tell_kept
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.planner import make_plan
from estimator_harness.planning.shared_plan import SharedPlan, follow, shared_plan_of
from estimator_harness.run_folder.checkpoints import DAMAGED_FOLDER, newest
from estimator_harness.run_folder.lock import RunLock
from estimator_harness.toolkit.file_cache import set_cache_writable


def launch(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    console.set_quiet(invocation.given.quiet)
    set_cache_writable(not invocation.given.dry_run)
    return (_lead if cluster.is_chief else _follow)(invocation, cluster, signal)


def _lead(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    given = invocation.given
    check_urls(given)
    with contextlib.closing(RunLock(as_path(given.model_dir or ""))) as lock, signal.interrupting():
        if given.model_dir and not invocation.workload.flag_instead_of_training(given):
            lock.reserve()
        plan = _plan(invocation, cluster, signal)
        signal.check()

        # TensorFlow loads here, once nothing that can be checked without it is left.
        from estimator_harness.modes.execute import execute

        plan = _past_damaged_checkpoints(plan)
        _tell_what_is_continued(plan)
        console.set_quiet(plan.settings.quiet)
        with _import_as_a_file(plan) as plan, naming_kept_flags(plan.asked, invocation.flag_set):
            if cluster.shard.count > 1:
                cluster.from_chief(shared_plan_of(plan))
            return execute(plan, cluster, lock, signal)


def _plan(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Plan:
    try:
        return make_plan(invocation, damaged={})
    except FixedChangesRefused as refusal:
        if not refusal.may_fit:
            raise
        from estimator_harness.modes.trial_graph import checkpoint_fits

        raise FixedChangesRefused(refusal.plan, fits=checkpoint_fits(refusal.plan, cluster, signal)) from None


def _tell_what_is_continued(plan: Plan) -> None:
    if (flag := plan.workload.resume_flag) and plan.asked.origin_of(flag) == UNFINISHED_RUN:
        console.tell(f"Continuing the unfinished run in {plan.model_dir}. To start afresh instead, add --no{flag}.")
    tell_kept(plan.asked, plan.invocation.flag_set)


def _follow(invocation: Invocation, cluster: Cluster, signal: StopSignal) -> Result:
    from estimator_harness.modes.execute import execute

    with tempfile.TemporaryDirectory(prefix="rank-") as folder, signal.interrupting():
        shared_plan: SharedPlan = cluster.from_chief(None)
        plan = follow(shared_plan, invocation, Path(folder))
        del shared_plan  # It holds a whole checkpoint.
        if plan:
            execute(plan, cluster, RunLock(Path(folder)), signal)
    return Result()


@contextlib.contextmanager
def _import_as_a_file(plan: Plan) -> Iterator[Plan]:
    """A temporary one. It enters the run folder only once it is known to fit."""
    if not plan.imported:
        yield plan
        return
    from estimator_harness.engine.core.checkpoint_writer import write_variables

    with tempfile.TemporaryDirectory() as folder:
        start = write_variables(plan.imported, Path(folder))
        try:
            yield dataclasses.replace(plan, start=start, imported=None)
        except UsageError as error:
            raise UsageError(str(error).replace(str(start.prefix), "that was imported")) from None


def _past_damaged_checkpoints(plan: Plan) -> Plan:
    from estimator_harness.engine.core.integrity import damage_of, find_damaged

    reads_none = plan.starts_over or plan.mode in (Mode.BENCHMARK, Mode.STANDALONE)
    if plan.start and not plan.imported and plan.start != newest(plan.checkpoint_dir):  # The user has named it.
        reason = damage_of(plan.start.prefix)
        return make_plan(plan.invocation, {plan.start: reason}) if reason else plan
    if reads_none or not (damaged := find_damaged(plan.checkpoint_dir)):
        return plan
    with console.muted():  # It has said all once.
        plan = make_plan(plan.invocation, damaged)
    moves = plan.mode is Mode.TRAIN and not plan.settings.dry_run
    fate = f"It goes to {plan.checkpoint_dir / DAMAGED_FOLDER}" if moves else "It is passed over"
    for checkpoint, reason in damaged.items():
        console.warn(f"{checkpoint.prefix} is damaged: {reason}. {fate}, and {plan.checkpoint.name} is used.")
    return plan
