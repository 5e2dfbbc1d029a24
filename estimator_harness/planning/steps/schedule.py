"""Asks the workload for its schedule, and shortens that schedule for a benchmark."""

from dataclasses import replace

from estimator_harness.api.schedule import Schedule, check_batch_fits
from estimator_harness.api.sources import IndexedSource
from estimator_harness.base.errors import UsageError
from estimator_harness.options.common import Reporting
from estimator_harness.planning.plan import Mode, ModeChoice, Plan
from estimator_harness.planning.steps.replicas import check_batch_splits
from estimator_harness.planning.steps.starting_point import require_checkpoint


def with_checked_schedule(plan: Plan) -> Plan:
    """Checks the batch size and returns the plan with its schedule. Training for no steps becomes an evaluation."""
    data = plan.data
    if isinstance(data.train, IndexedSource):
        check_batch_fits(data.batch_size, data.train.count, data.batch_size_flag)
    check_batch_splits(data, plan.settings, are_ranks=plan.invocation.rank_count > 1)
    plan = with_schedule(plan)
    return _as_evaluation(plan) if plan.mode is Mode.TRAIN and not plan.schedule.total_steps else plan


def with_schedule(plan: Plan) -> Plan:
    """Returns the plan with the workload's schedule or, for a benchmark, with only the warm-up and the timed steps."""
    schedule = plan.workload.schedule(plan.settings, plan.data)
    if plan.mode is not Mode.BENCHMARK:
        return replace(plan, schedule=schedule)
    reporting, available = Reporting.of(plan.settings), schedule.total_steps
    warmup = reporting.benchmark_warmup_steps
    if warmup is None:
        warmup = max(1, min(10, available // 2))
    if available <= warmup:
        raise UsageError(
            f"--benchmark has nothing to time: the run has {available} steps, and {warmup} are warm-up. "
            "Make the run longer, or lower --benchmark_warmup_steps."
        )
    return replace(plan, schedule=Schedule(min(available, warmup + reporting.benchmark_steps)), warmup_steps=warmup)


def _as_evaluation(plan: Plan) -> Plan:
    if plan.settings.clean:
        raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
    require_checkpoint(plan.start, plan.checkpoint_dir, plan.settings, "A run of no steps only evaluates, so it")
    return replace(plan, mode_choice=ModeChoice(Mode.EVALUATE))
