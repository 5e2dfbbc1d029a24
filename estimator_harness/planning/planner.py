"""Decides what a launch will do, and refuses it if it cannot work. Nothing is written."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from estimator_harness.base.console import muted
from estimator_harness.base.errors import UsageError
from estimator_harness.planning import continuation, folder_checks, starting_point
from estimator_harness.planning.draft import Premises, draft_plan
from estimator_harness.planning.fixed_changes import FixedChangesRefused
from estimator_harness.planning.inheritance import kept_flags
from estimator_harness.planning.inheritance.overruling import overruling_flags
from estimator_harness.planning.inheritance.replay import replay
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.modes import choose_mode
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import checkpoint_copies, history, metrics, records
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch


def make_plan(invocation: Invocation, damaged: Mapping[Checkpoint, str]) -> Plan:
    """`damaged` holds the checkpoints to pass over, each with the reason."""
    workload = invocation.workload
    given, replayed = replay(invocation)
    premises = Premises(invocation=invocation, settings=given, replayed=replayed, damaged=damaged)
    settings = workload.with_implied(given)
    is_open = continuation.is_left_open(workload, settings)
    may_continue = choose_mode(workload, settings)[0] is Mode.TRAIN and (is_open or not workload.starts_over(settings))
    launches = starting_point.launches_to_continue(invocation, settings) if may_continue else None
    if launches is None:
        return _completed(draft_plan(premises), premises)

    latest = records.latest_training(launches)
    if not is_open:
        return _completed(*_draft_with_kept_flags(replace(premises, latest=latest)))
    if reason := continuation.reason_in_the_record(invocation, settings, launches):
        return _afresh(premises, reason)
    return _continued_if_the_same_run(premises, latest)


def _continued_if_the_same_run(premises: Premises, latest: Launch | None) -> Plan:
    settings = continuation.as_continuing(premises.invocation.workload, premises.settings)
    try:
        plan, kept = _draft_with_kept_flags(replace(premises, settings=settings, latest=latest))
    except UsageError:
        # A workload may refuse other data for the old run before the harness can compare the two.
        if reason := _reason_in_the_data(premises, latest):
            return _afresh(premises, reason)
        raise
    if reason := continuation.reason_in_the_plan(plan):
        return _afresh(premises, reason)
    return _completed(plan, kept)


def _reason_in_the_data(premises: Premises, latest: Launch | None) -> str | None:
    try:
        with muted():
            return continuation.reason_in_the_data(draft_plan(premises), latest) if latest else None
    except UsageError:
        return None  # The launch cannot start afresh either, so the first refusal stands.


def _draft_with_kept_flags(premises: Premises, overruled: Collection[str] = ()) -> tuple[Plan, Premises]:
    """Returns the draft, and the premises with the flags that it keeps."""
    if not (latest := premises.latest):
        return draft_plan(premises), premises
    kept = replace(premises, settings=kept_flags.with_kept(premises.invocation, premises.settings, latest, overruled))
    with kept_flags.naming_kept_flags(kept.settings, premises.invocation.flag_set):
        plan = draft_plan(kept)
    if not overruled and plan.mode is Mode.TRAIN and (names := overruling_flags(plan, latest)):
        with muted():
            return _draft_with_kept_flags(premises, names)
    return plan, kept


def _afresh(premises: Premises, reason: str) -> Plan:
    try:
        plan = draft_plan(premises)
    except UsageError as error:
        error.args = (
            f"{error}\nThis launch would start afresh and keep no flags, as {reason}. "
            f"To continue that run, add --{premises.invocation.workload.resume_flag}.",
        )
        raise
    return _completed(replace(plan, reason_to_start_afresh=reason), premises)


def _completed(plan: Plan, premises: Premises) -> Plan:
    """Compares a draft for training with the run that it continues."""
    if plan.mode is not Mode.TRAIN:
        return plan
    refused = plan.refused_changes()
    if plan.starts_over:
        return plan
    # These are read now, so that a damaged file is reported before any step.
    checkpoint_copies.ranking(plan.checkpoint_dir)
    history.read(plan.model_dir)
    results = metrics.evaluation_at(plan.model_dir, plan.first_step)
    if plan.start is None:
        folder_checks.check_can_start_afresh(plan.model_dir, plan.checkpoint_dir)
        return plan

    if record := plan.record:
        found = plan.changes_since(record)
        is_unchanged = all(change.kind == "free" for change in found)
        if not is_unchanged and starting_point.has_only_initial_weights(plan):
            with muted():
                return draft_plan(replace(premises, damaged={}, replaces_step_0=True))
        plan = replace(plan, changes=found, halted=is_unchanged and record.halted_at == plan.first_step)
        if refused:
            raise FixedChangesRefused(plan)
        _check_length_survives_rescaling(plan)
    return _with_owed_evaluation(plan, results)


def _with_owed_evaluation(plan: Plan, results: metrics.Row | None) -> Plan:
    if not (plan.can_evaluate and (plan.halted or plan.schedule.evaluates_at(plan.first_step))):
        return plan
    if results:
        return replace(plan, threshold_reached=plan.workload.goal.reached(results, plan.schedule.stop_threshold))
    return replace(plan, evaluation_owed=True)


def _check_length_survives_rescaling(plan: Plan) -> None:
    """A length that is summed over the replicas would mean other steps, although the user has changed no flag."""
    settings, latest = plan.settings, plan.latest
    if not latest or latest.replica_count in (None, settings.replica_count):
        return
    rescaled = [name for name in settings if settings.origin_of(name).source == kept_flags.RESCALED]
    before, now = latest.start.total_steps, plan.schedule.total_steps
    if rescaled and before != now and all(change.kind == "free" for change in plan.changes_since(latest)):
        raise UsageError(
            f"The run has {before} steps on {latest.replica_count} replica(s), and its flags mean {now} steps on "
            f"{settings.replica_count}. Launch it on as many as before, or give its length again with another value."
        )
