"""Drafts a plan from complete settings: the checkpoint to start from, the data and the schedule."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.api.schedule import check_batch_fits
from estimator_harness.api.sources import Data, IndexedSource
from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.base.strict_json import plain
from estimator_harness.hardware.seeding import seed_python
from estimator_harness.inputs.fingerprints import fingerprints_of
from estimator_harness.options.settings import DATA, DRAWN, Settings
from estimator_harness.planning import changes, folder_checks, starting_point
from estimator_harness.planning.inheritance import recorded_flags
from estimator_harness.planning.inheritance.kept_flags import with_same_global_batch
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.modes import choose_mode, plan_benchmark
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.replicas import check_batch_splits, count_replicas
from estimator_harness.run_folder import checkpoints
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch

_READING = (Mode.EVALUATE, Mode.EXPORT, Mode.OWN)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Premises:
    """What a draft takes as settled."""

    invocation: Invocation
    settings: Settings
    replayed: Launch | None
    """The launch that `--hparams_from` repeats."""
    damaged: Mapping[Checkpoint, str]
    """The checkpoints to pass over, each with the reason."""
    latest: Launch | None = None
    """The launch that the kept flags come from."""
    replaces_step_0: bool = False


def draft_plan(premises: Premises) -> Plan:
    """The quick checks come before the data is read, which can take minutes."""
    invocation, damaged, replayed = premises.invocation, premises.damaged, premises.replayed
    workload, replaces_step_0 = invocation.workload, premises.replaces_step_0
    settings = workload.with_implied(premises.settings)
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
    settings = settings.with_trained_on(record.start.data_details or {} if record else None)
    is_at_zero = start is None or (start.step == 0 and not starting_point.is_warm(record, invocation, settings))
    trains_from_zero = mode is Mode.TRAIN and is_at_zero
    if trains_from_zero and (source := starting_point.warm_start_record(invocation, settings)):
        settings = recorded_flags.for_warm_start(invocation, settings, source)
    invocation.flag_set.checked(settings)
    settings = settings.with_replicas(count_replicas(settings, invocation.rank_count))
    settings = with_same_global_batch(settings, premises.latest, invocation.flag_set)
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
        latest=premises.latest,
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
        plan = _as_evaluation(plan) if mode is Mode.TRAIN and not plan.schedule.total_steps else plan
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


def _as_evaluation(plan: Plan) -> Plan:
    """A run of no steps evaluates its checkpoint."""
    if plan.settings.clean:
        raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
    _require_checkpoint(plan.start, plan.checkpoint_dir, plan.settings, "A run of no steps only evaluates, so it")
    return dataclasses.replace(plan, mode=Mode.EVALUATE)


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
