"""Chooses the mode that the flags ask for, and checks that the workload supports it."""

from estimator_harness.api.workload import Workload
from estimator_harness.base.errors import UsageError
from estimator_harness.options.settings import Settings
from estimator_harness.planning.plan import Mode, ModeChoice, Plan


def choose_mode(workload: Workload, settings: Settings) -> ModeChoice:
    """Returns the mode that the flags ask for, and refuses flags that contradict each other."""
    by_flag = {
        **dict.fromkeys(workload.modes, Mode.OWN),
        "eval_only": Mode.EVALUATE,
        "export_only": Mode.EXPORT,
        "benchmark": Mode.BENCHMARK,
    }
    # As in the trainers that the workloads replace, --eval_only outranks --export_only, and the export follows.
    asked = [flag for flag in by_flag if settings[flag] and not (flag == "export_only" and settings.eval_only)]
    if not asked:
        return ModeChoice(Mode.TRAIN)
    named = list(map(settings.cause_of, asked))
    if settings.clean:
        raise UsageError(f"--clean would delete the run, and {named[0]} trains no new one. Leave --clean out.")
    is_standalone = workload.standalone_job(settings) is not None
    times_itself = settings.benchmark and (is_standalone or asked[0] in workload.timed_modes)
    if len(asked) - times_itself > 1:
        raise UsageError(f"{named[0]} and {named[1]} ask for different things. Leave one out.")
    if (settings.benchmark or is_standalone) and settings.export_dir:
        raise UsageError(f"{named[-1]} saves nothing to export. Leave {settings.cause_of('export_dir')} out.")
    return ModeChoice(Mode.STANDALONE if is_standalone else by_flag[asked[0]], asked[0])


def check_can_export(workload: Workload, settings: Settings) -> None:
    if settings.export_dir and not workload.exports:
        raise UsageError(f"--export_dir: the workload {workload.name} defines no exports. Leave the flag out.")


def check_can_evaluate(plan: Plan) -> None:
    if plan.mode is Mode.EVALUATE and not plan.can_evaluate:
        name = plan.invocation.workload.name
        raise UsageError(f"The workload {name} has no validation data, so it cannot evaluate.")
