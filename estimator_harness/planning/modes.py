"""Which mode the flags ask for, and the steps of a benchmark."""

import dataclasses

from estimator_harness.api.schedule import Schedule
from estimator_harness.api.workload import Workload
from estimator_harness.base.errors import UsageError
from estimator_harness.options.common import Reporting
from estimator_harness.options.settings import Settings
from estimator_harness.planning.plan import Mode, Plan


def choose_mode(workload: Workload, settings: Settings) -> tuple[Mode, str]:
    """With the flag that asks for it."""
    by_flag = {
        **dict.fromkeys(workload.modes, Mode.OWN),
        "eval_only": Mode.EVALUATE,
        "export_only": Mode.EXPORT,
        "benchmark": Mode.BENCHMARK,
    }
    # As in the original trainers, --eval_only outranks --export_only; the export then follows the evaluation.
    asked = [flag for flag in by_flag if settings[flag] and not (flag == "export_only" and settings.eval_only)]
    if not asked:
        return Mode.TRAIN, ""
    named = list(map(settings.cause_of, asked))
    if settings.clean:
        raise UsageError(f"--clean would delete the run, and {named[0]} trains no new one. Leave --clean out.")
    is_standalone = workload.standalone_job(settings) is not None
    times_itself = settings.benchmark and (is_standalone or asked[0] in workload.timed_modes)
    if len(asked) - times_itself > 1:
        raise UsageError(f"{named[0]} and {named[1]} ask for different things. Leave one out.")
    if (settings.benchmark or is_standalone) and settings.export_dir:
        raise UsageError(f"{named[-1]} saves nothing to export. Leave {settings.cause_of('export_dir')} out.")
    return Mode.STANDALONE if is_standalone else by_flag[asked[0]], asked[0]


def plan_benchmark(plan: Plan) -> Plan:
    reporting = Reporting.of(plan.settings)
    available = plan.schedule.total_steps
    warmup = reporting.benchmark_warmup_steps
    if warmup is None:
        warmup = max(1, min(10, available // 2))
    if available <= warmup:
        raise UsageError(
            f"--benchmark has nothing to time: the run has {available} steps, and {warmup} are warm-up. "
            "Make the run longer, or lower --benchmark_warmup_steps."
        )
    total = min(available, warmup + reporting.benchmark_steps)
    return dataclasses.replace(plan, schedule=Schedule(total), warmup_steps=warmup)
