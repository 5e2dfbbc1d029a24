"""Decides what a launch will do, and refuses it if it cannot work. Nothing is written."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.console import muted, warn
from estimator_harness.errors import UsageError
from estimator_harness.inputs.fingerprints import fingerprints_of
from estimator_harness.inputs.sources import Data, IndexedSource
from estimator_harness.options.settings import DATA, DRAWN, Settings
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.planning import changes, folder_checks, recorded_flags, starting_point
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.modes import choose_mode, plan_benchmark
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.replay import replay
from estimator_harness.planning.replicas import check_batch_splits, count_replicas
from estimator_harness.planning.schedule import check_batch_fits
from estimator_harness.run_folder import checkpoints, history, keeper, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.strict_json import plain
from estimator_harness.runtime.seeding import seed_python

_READING = (Mode.EVALUATE, Mode.EXPORT, Mode.OWN)


def make_plan(invocation: Invocation, damaged: Mapping[Checkpoint, str], *, replaces_step_0: bool = False) -> Plan:
    """The quick checks come before the data is read, which can take minutes.

    `damaged` holds the checkpoints to pass over, each with the reason.
    """
    workload = invocation.workload
    settings, replayed = replay(invocation)
    settings = workload.with_implied(settings)
    mode, mode_flag = choose_mode(workload, settings)
    is_timing = mode is Mode.BENCHMARK or (mode is Mode.STANDALONE and settings.benchmark)
    continues = not (is_timing or (mode is Mode.TRAIN and workload.starts_over(settings)))
    named = workload.reads_from(settings) if mode in _READING else None
    if named:
        checkpoint_dir, start = starting_point.find_named(as_path(named), damaged)
    else:
        checkpoint_dir = starting_point.find_checkpoint_dir(workload, settings, continues=continues)
        looks_back = continues and (settings.model_dir or checkpoint_dir != Path()) and not replaces_step_0
        start = starting_point.newest_not_damaged(checkpoint_dir, damaged) if looks_back else None
    settings, record = starting_point.with_own_record(invocation, settings, mode, start)
    if named and not start:
        settings, record = starting_point.with_record_of_export(invocation, settings, checkpoint_dir)
    settings = settings.with_trained_on(record.start.get("data_details", {}) if record else None)
    is_at_zero = start is None or (start.step == 0 and not starting_point.is_warm(record, workload, settings))
    trains_from_zero = mode is Mode.TRAIN and is_at_zero
    if trains_from_zero and (source := starting_point.warm_start_record(invocation, settings)):
        settings = recorded_flags.for_warm_start(invocation, settings, source)
    invocation.flag_set.checked(settings)
    settings = settings.with_replicas(count_replicas(settings, invocation.rank_count))
    _warn_of_other_replicas(invocation, settings, replayed)

    if settings.export_dir and not workload.exports:
        raise UsageError(f"--export_dir: the workload {workload.name} defines no exports. Leave the flag out.")
    model_dir: AnyPath = Path()
    imported = None
    if mode is Mode.STANDALONE:
        start = None
    elif mode is not Mode.BENCHMARK:
        model_dir = as_path(settings.model_dir or "")
        if named:
            folder_checks.check_export_dir(settings)
        else:
            folder_checks.check_folders(workload, settings, checkpoint_dir, trains=mode is Mode.TRAIN)
        imported = (
            workload.importer(settings, checkpoint_dir) if continues and workload.importer and not start else None
        )
    if imported:
        start = Checkpoint(checkpoint_dir, int(imported["global_step"]))
        settings = recorded_flags.told_by_shapes(workload, settings, _shapes(imported))
    elif mode in _READING:
        _require_checkpoint(start, as_path(named) if named else checkpoint_dir, settings, settings.cause_of(mode_flag))
        in_state = None if named and not as_path(named).is_dir() else checkpoints.named_in_state(checkpoint_dir)
        if start and in_state not in (None, start.name):
            state_file = f"the state file in {start.folder}"
            warn(f"Using the newest checkpoint, {start.name}, although {state_file} names {in_state}.")
    warm_start, warm_values = None, None
    if trains_from_zero and not imported and (asked := workload.asked_warm_start(settings)):
        warm_start, warm_values = starting_point.find_warm_start(asked, workload, settings, checkpoint_dir)
    if settings.seed is None:
        seed = starting_point.recorded_or_new_seed(record, model_dir if continues else None)
        settings = settings.with_values({"seed": seed}, DRAWN)
    if workload.check:
        workload.check(settings)

    data = open_data(invocation, settings)
    plan = Plan(
        invocation=invocation,
        asked=settings,
        settings=with_facts(settings, data),
        data=data,
        mode=mode,
        mode_flag=mode_flag,
        model_dir=model_dir,
        checkpoint_dir=checkpoint_dir,
        start=start,
        record=record,
        damaged=damaged,
        replaces_step_0=replaces_step_0,
        fingerprints=fingerprints_of(data, settings) if mode in (Mode.TRAIN, Mode.EVALUATE) else {},
        imported=imported,
        warm_start=warm_start,
        warm_values=warm_values,
    )
    _warn_of_other_data(plan, replayed or (record if mode is Mode.EVALUATE else None))
    if mode in (Mode.TRAIN, Mode.BENCHMARK):
        if isinstance(data.train, IndexedSource):
            check_batch_fits(data.batch_size, data.train.count, data.batch_size_flag)
        check_batch_splits(data, settings, are_ranks=invocation.rank_count > 1)
        plan = with_schedule(plan)
        plan = _plan_training(plan) if mode is Mode.TRAIN else plan
    if plan.mode is Mode.EVALUATE and not plan.can_evaluate:
        raise UsageError(f"The workload {workload.name} has no validation data, so it cannot evaluate.")
    return plan


def _shapes(arrays: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(getattr(array, "shape", ())) for name, array in arrays.items()}


def open_data(invocation: Invocation, settings: Settings) -> Data:
    invocation.flag_set.publish(settings)
    seed_python(settings.seed)
    data = invocation.workload.data(settings)
    for name, value in data.params.items():
        if name in settings and settings.was_given(name) and plain(value) != plain(settings[name]):
            warn(f"--{name} was given, but Data.params has another value for it, and `params` holds that one.")
    return data


def with_facts(settings: Settings, data: Data) -> Settings:
    return settings.with_findings({name: data.facts[name] for name in data.facts if name in settings}, DATA)


def with_schedule(plan: Plan) -> Plan:
    plan = dataclasses.replace(plan, schedule=plan.workload.schedule(plan.settings, plan.data))
    return plan_benchmark(plan) if plan.mode is Mode.BENCHMARK else plan


def _require_checkpoint(start: Checkpoint | None, folder: AnyPath, settings: Settings, who: str) -> None:
    if start is None:
        place = f"--model_dir={folder}" if folder == as_path(settings.model_dir or "") else folder
        raise UsageError(f"{who} needs a checkpoint, and {place} has none. Name a trained run.")


def _plan_training(plan: Plan) -> Plan:
    if plan.schedule.total_steps == 0:
        if plan.settings.clean:
            raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
        _require_checkpoint(plan.start, plan.checkpoint_dir, plan.settings, "A run of no steps only evaluates, so it")
        return dataclasses.replace(plan, mode=Mode.EVALUATE)

    allowed = changes.allowed_names(plan.settings, plan.invocation.flag_set, plan.data)
    if plan.starts_over or plan.replaces_step_0:
        return plan
    # All are read now, so that a damaged file is reported before any step.
    keeper.ranking(plan.checkpoint_dir)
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
                return make_plan(plan.invocation, damaged={}, replaces_step_0=True)
        changes.refuse_fixed(found, allowed, plan.start.prefix)
        plan = dataclasses.replace(plan, changes=found, halted=is_unchanged and record.halted_at == plan.first_step)
    if not (plan.can_evaluate and (plan.halted or plan.schedule.evaluates_at(plan.first_step))):
        return plan
    if results:
        reached = plan.workload.goal.reached(results, plan.schedule.stop_threshold)
        return dataclasses.replace(plan, threshold_reached=reached)
    return dataclasses.replace(plan, evaluation_owed=True)


def _warn_of_other_data(plan: Plan, source: Launch | None) -> None:
    """Where the user relies on a record to name it."""
    is_named = plan.settings.origin_of("data_dir").source in ("command line", "flagfile")
    if source and not is_named and (parts := changes.differing_data(source, plan.fingerprints)):
        warn(f"The data ({', '.join(parts)}) has other content than in the recorded run.")


def _warn_of_other_replicas(invocation: Invocation, settings: Settings, replayed: Launch | None) -> None:
    shared = [name for name, spec in invocation.flag_set.specs.items() if spec.per_replica]
    if shared and replayed and replayed.replica_count not in (None, settings.replica_count):
        warn(
            f"The recorded run had {replayed.replica_count} replica(s) and this one has {settings.replica_count}. "
            f"--{shared[0]} counts for each, so the same value means another global batch."
        )
