"""One launch of a workload: settings → plan → Estimator → run folder."""

import contextlib

from estimator_harness import console
from estimator_harness.inputs.file_cache import set_cache_writable
from estimator_harness.paths import as_path
from estimator_harness.planning.folder_checks import check_urls
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.planner import make_plan
from estimator_harness.run_folder.checkpoints import DAMAGED_FOLDER
from estimator_harness.run_folder.lock import RunLock
from estimator_harness.runtime.cluster import join_cluster
from estimator_harness.runtime.signals import StopSignal


def launch(invocation: Invocation, signal: StopSignal) -> None:
    given = invocation.given
    console.set_quiet(given.quiet)
    set_cache_writable(not given.dry_run)
    cluster = join_cluster()
    check_urls(given)
    with contextlib.closing(RunLock(as_path(given.model_dir or ""))) as lock, signal.interrupting():
        if given.model_dir and not invocation.workload.flag_instead_of_training(given):
            lock.reserve()
        plan = make_plan(invocation, damaged={})
        signal.check()

        # TensorFlow loads here, once nothing that can be checked without it is left.
        from estimator_harness.training.execute import execute

        execute(_past_damaged_checkpoints(plan), cluster, lock, signal)


def _past_damaged_checkpoints(plan: Plan) -> Plan:
    from estimator_harness.training.integrity import find_damaged

    reads_none = plan.starts_over or plan.mode in (Mode.BENCHMARK, Mode.STANDALONE)
    if reads_none or not (damaged := find_damaged(plan.checkpoint_dir)):
        return plan
    with console.muted():  # It has said all once.
        plan = make_plan(plan.invocation, damaged)
    moves = plan.mode is Mode.TRAIN and not plan.settings.dry_run
    fate = f"It goes to {plan.checkpoint_dir / DAMAGED_FOLDER}" if moves else "It is passed over"
    for checkpoint, reason in damaged.items():
        console.warn(f"{checkpoint.prefix} is damaged: {reason}. {fate}, and {plan.checkpoint.name} is used.")
    return plan
