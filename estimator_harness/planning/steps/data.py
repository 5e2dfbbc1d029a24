"""Opens the workload's data, and fills in the flags whose values are found in it."""

from estimator_harness.base.console import warn
from estimator_harness.base.strict_json import plain
from estimator_harness.hardware.seeding import seed_process
from estimator_harness.inputs.fingerprints import fingerprints_of
from estimator_harness.options.settings import DATA, Settings
from estimator_harness.planning import changes
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, OpenedData, Plan
from estimator_harness.run_folder.history import Launch


def open_data(invocation: Invocation, settings: Settings, mode: Mode) -> OpenedData:
    """Calls the workload's `data`, after filling in a script's `FLAGS` and seeding Python's and NumPy's generators."""
    invocation.flag_set.publish(settings)
    seed_process(settings.seed)
    data = invocation.workload.data(settings)
    for name, value in data.params.items():
        if name in settings and settings.was_given(name) and plain(value) != plain(settings[name]):
            warn(f"--{name} was given, but Data.params has another value for it, and `params` holds that one.")
    fingerprints = fingerprints_of(data, settings) if mode in (Mode.TRAIN, Mode.EVALUATE) else {}
    return OpenedData(settings=settings, data=data, fingerprints=fingerprints)


def with_values_from_data(opened: OpenedData) -> Settings:
    """Returns the settings in which each entry of `Data.facts` replaces the flag of the same name."""
    settings, found = opened.settings, opened.data.facts
    return settings.with_changed_values({name: found[name] for name in found if name in settings}, DATA)


def warn_of_other_data(plan: Plan, replayed: Launch | None) -> None:
    """Warns if a replay or an evaluation finds other data than the recorded run did, unless `--data_dir` was given."""
    record = replayed or (plan.record if plan.mode is Mode.EVALUATE else None)
    is_named = plan.settings.origin_of("data_dir").source in ("command line", "flagfile")
    if record and not is_named and (parts := changes.differing_data(record, plan.opened_data.fingerprints)):
        warn(f"The data ({', '.join(parts)}) has other content than in the recorded run.")
