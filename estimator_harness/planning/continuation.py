"""Decides whether a launch continues the folder's run, where the workload's resume flag leaves that open."""

from collections.abc import Mapping, Sequence

from estimator_harness.api.workload import Workload
from estimator_harness.base.strict_json import plain
from estimator_harness.options.settings import DEFAULT, Origin, Settings
from estimator_harness.planning import changes
from estimator_harness.planning.inheritance.kept_flags import Recorded, recorded_by
from estimator_harness.planning.inheritance.recorded_paths import names_the_same
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import history_events, metrics, records
from estimator_harness.run_folder.history import Launch

UNFINISHED_RUN = Origin("unfinished run")
_FINISHED = "the old run has finished"


def is_left_open(workload: Workload, settings: Settings) -> bool:
    """Whether the resume flag is off only because nobody has set it."""
    flag = workload.resume_flag
    return bool(flag and not settings[flag] and settings.origin_of(flag) == DEFAULT and not settings.clean)


def as_continuing(workload: Workload, settings: Settings) -> Settings:
    return settings.with_values({str(workload.resume_flag): True}, UNFINISHED_RUN)


def reason_in_the_record(invocation: Invocation, given: Settings, launches: Sequence[Launch]) -> str | None:
    """Returns why the launch starts afresh, if that is clear before any data is read."""
    if not (latest := records.latest_training(launches)):
        return None
    if (other := latest.start.workload) not in (None, invocation.workload.name):
        return f"the old run is one of {other}"
    if _has_finished(latest, launches):
        return _FINISHED
    specs, recorded = invocation.flag_set.specs, recorded_by(latest, invocation.flag_set)
    allowed = changes.allowed_flags(given, invocation.flag_set)
    # A batch for each replica is compared later, once the replicas are counted.
    fixed = (n for n in recorded if specs[n].on_resume == "fixed" and not specs[n].per_replica and n not in allowed)
    shown = invocation.shown(given)
    differing = [
        changes.Change(name, "fixed", recorded[name].value, shown[name])
        for name in fixed
        if given.was_given(name)
        and changes.differs(specs[name], recorded[name].value, shown[name])
        and not names_the_same(latest, specs[name], plain(given[name]))
        and shown[name] not in (latest.flags.get(name), None, [])
    ]
    return _differences(differing)


def reason_in_the_plan(plan: Plan) -> str | None:
    """Returns why the launch starts afresh after all, given the plan for continuing."""
    if plan.start is None and not plan.schedule.saves and metrics.read(plan.model_dir):
        return "the old run saved no checkpoint"
    is_unrecorded = plan.latest is None or plan.latest.mode != history_events.TRAIN
    if is_unrecorded and plan.start and not plan.steps:
        return _FINISHED
    return _differences(plan.refused_changes())


def reason_in_the_data(fresh: Plan, latest: Launch) -> str | None:
    """Returns why the launch starts afresh if its plan for doing so reads other data than the old run did."""
    is_allowed = changes.DATA in changes.allowed_names(fresh.settings, fresh.invocation.flag_set, fresh.data)
    recorded = recorded_by(latest, fresh.invocation.flag_set)
    # Other data that only a forgotten flag causes is no reason.
    forgets = any(each.origin.is_choice and not fresh.asked.was_given(name) for name, each in _weighty(recorded, fresh))
    return None if is_allowed or forgets else _differences(changes.of_the_data(latest, fresh.fingerprints))


def _weighty(recorded: Mapping[str, Recorded], plan: Plan) -> list[tuple[str, Recorded]]:
    specs = plan.invocation.flag_set.specs
    return [(name, each) for name, each in recorded.items() if specs[name].on_resume != "free" or name == "data_dir"]


def _has_finished(latest: Launch, launches: Sequence[Launch]) -> bool:
    """A later launch of the same length counts too, as it may have made an evaluation or export that was owed."""
    return any(
        launch.mode == history_events.TRAIN
        and launch.start.total_steps == latest.start.total_steps
        and launch.end is not None
        and launch.end.ended == "finished"
        and (not launch.flags.get("export_dir") or launch.exported)
        for launch in launches
        if launch.number >= latest.number
    )


def _differences(found: Sequence[changes.Change]) -> str | None:
    return f"the old run differs in what must stay fixed ({'; '.join(map(str, found))})" if found else None
