"""Decides what a launch will do, and refuses it if it cannot work. Nothing is written."""

import dataclasses
import secrets
from collections.abc import Mapping
from pathlib import Path

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.inputs.fingerprints import fingerprints_of
from estimator_harness.inputs.sources import IndexedSource
from estimator_harness.options.common import MAX_SEED, Reporting
from estimator_harness.options.settings import DATA, DRAWN, Settings
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.planning import changes, folder_checks, recorded_flags
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.schedule import Schedule, check_batch_fits
from estimator_harness.run_folder import checkpoints, clean, history, hparams, keeper, metrics, records
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch
from estimator_harness.runtime.seeding import seed_python
from estimator_harness.workload import WarmStart, Workload


def make_plan(invocation: Invocation, damaged: Mapping[Checkpoint, str]) -> Plan:
    """The quick checks come before the data is read, which can take minutes.

    `damaged` holds the checkpoints to pass over, each with the reason.
    """
    workload = invocation.workload
    mode, mode_flag = _mode(workload, invocation.given)
    settings = recorded_flags.replay(invocation)
    continues = not settings.clean and mode is not Mode.BENCHMARK
    start = _newest_not_damaged(as_path(settings.model_dir), damaged) if continues and settings.model_dir else None
    settings, record = _with_own_record(invocation, settings, mode, start)
    is_at_zero = start is None or (start.step == 0 and not _is_warm(record, workload, settings))
    trains_from_zero = mode is Mode.TRAIN and is_at_zero
    if trains_from_zero and (source := _warm_start_record(invocation, settings)):
        settings = recorded_flags.for_warm_start(invocation, settings, source)
    invocation.flag_set.checked(settings)

    if settings.export_dir and not workload.exports:
        raise UsageError(f"--export_dir: the workload {workload.name} defines no exports. Leave the flag out.")
    model_dir = Path() if mode is Mode.BENCHMARK else folder_checks.check_folders(settings, trains=mode is Mode.TRAIN)
    imported = workload.importer(settings) if continues and workload.importer and not start else None
    if imported:
        start = Checkpoint(model_dir, int(imported["global_step"]))
    if mode not in (Mode.TRAIN, Mode.BENCHMARK):
        _require_checkpoint(start, model_dir, f"--{mode_flag}")
        if start and (named := checkpoints.named_in_state(model_dir)) not in (None, start.name):
            warn(f"Using the newest checkpoint, {start.name}, although the state file in {model_dir} names {named}.")
    warm_start = _warm_start(workload, settings, model_dir) if trains_from_zero and not imported else None
    if settings.seed is None:
        settings = settings.with_values(
            {"seed": _recorded_or_new_seed(record, model_dir if continues else None)}, DRAWN
        )
    if workload.check:
        workload.check(settings)

    seed_python(settings.seed)
    data = workload.data(settings)
    plan = Plan(
        invocation=invocation,
        settings=settings.with_findings({name: data.facts[name] for name in data.facts if name in settings}, DATA),
        data=data,
        mode=mode,
        mode_flag=mode_flag,
        model_dir=model_dir,
        start=start,
        record=record,
        damaged=damaged,
        imported=imported,
        warm_start=warm_start,
    )
    if mode in (Mode.TRAIN, Mode.BENCHMARK):
        if isinstance(data.train, IndexedSource):
            check_batch_fits(data.batch_size, data.train.count, data.batch_size_flag)
        plan = dataclasses.replace(plan, schedule=workload.schedule(plan.settings, data))
        plan = _plan_training(plan) if mode is Mode.TRAIN else _plan_benchmark(plan)
    if plan.mode is Mode.EVALUATE and not plan.can_evaluate:
        raise UsageError(f"The workload {workload.name} has no validation data, so it cannot evaluate.")
    return plan


def _mode(workload: Workload, settings: Settings) -> tuple[Mode, str]:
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
    if settings.clean:
        raise UsageError(f"--clean would delete the run, and --{asked[0]} trains no new one. Leave --clean out.")
    if len(asked) > 1:
        raise UsageError(f"--{asked[0]} and --{asked[1]} ask for different things. Leave one out.")
    if settings.benchmark and settings.export_dir:
        raise UsageError("--benchmark saves nothing to export. Leave --export_dir out.")
    return by_flag[asked[0]], asked[0]


def _newest_not_damaged(model_dir: AnyPath, damaged: Mapping[Checkpoint, str]) -> Checkpoint | None:
    start = next((found for found in reversed(checkpoints.in_folder(model_dir)) if found not in damaged), None)
    if damaged and not start:
        listed = "".join(f"\n  {checkpoint.name}: {reason}" for checkpoint, reason in damaged.items())
        raise UsageError(f"Every checkpoint in {model_dir} is damaged:{listed}\n{folder_checks.ways_out(model_dir)}")
    return start


def _with_own_record(
    invocation: Invocation, settings: Settings, mode: Mode, start: Checkpoint | None
) -> tuple[Settings, Launch | None]:
    if start is None:
        return settings, None
    if mode is Mode.TRAIN:
        record = history.maker_of(records.launches_in(start.folder, invocation.flag_set), start.step)
        return recorded_flags.for_resuming(invocation, settings, record) if record else settings, record
    record = records.record_of(start.prefix, invocation.flag_set)
    return recorded_flags.for_reading(invocation, settings, record) if record else settings, record


def _require_checkpoint(start: Checkpoint | None, model_dir: AnyPath, who: str) -> None:
    if start is None:
        raise UsageError(f"{who} needs a checkpoint, and --model_dir={model_dir} has none. Name a trained run.")


def _recorded_or_new_seed(record: Launch | None, model_dir: AnyPath | None) -> int:
    # A launch that was killed before its first checkpoint has left its seed only in hparams.json.
    recorded = (
        record.flags.get("seed") if record else None,
        hparams.read(model_dir).get("seed") if model_dir else None,
    )
    return next(
        (seed for seed in recorded if isinstance(seed, int) and 0 <= seed <= MAX_SEED), secrets.randbelow(2**31)
    )


def _is_warm(record: Launch | None, workload: Workload, settings: Settings) -> bool:
    """Whether step 0 holds the asked warm start already. Its source may since have moved on, or gone."""
    asked = workload.warm_start(settings) if workload.warm_start else None
    return bool(record and asked and record.start.get("warm_start") and record.flags.get(asked.flag) == asked.path)


def _warm_start_record(invocation: Invocation, settings: Settings) -> Launch | None:
    asked = invocation.workload.warm_start(settings) if invocation.workload.warm_start else None
    prefix = checkpoints.find_prefix(as_path(asked.path)) if asked else None
    return records.record_of(prefix, invocation.flag_set) if prefix else None


def _warm_start(workload: Workload, settings: Settings, model_dir: AnyPath) -> WarmStart | None:
    asked = workload.warm_start(settings) if workload.warm_start else None
    if asked is None:
        return None
    prefix = checkpoints.find_prefix(as_path(asked.path))
    if prefix is None:
        raise UsageError(
            f"--{asked.flag}={asked.path}: there is no checkpoint. Name a run folder, or a prefix such as "
            "RUN/model.ckpt-100."
        )
    folder_checks.check_has_no_wildcard(prefix, asked.flag)
    if settings.clean and as_path(f"{prefix}.index").resolve() in [p.resolve() for p in clean.own_files(model_dir)]:
        raise UsageError(f"--clean would delete --{asked.flag}={asked.path}. Use another --model_dir.")
    return dataclasses.replace(asked, path=str(prefix))


def _plan_training(plan: Plan) -> Plan:
    if plan.schedule.total_steps == 0:
        if plan.settings.clean:
            raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
        _require_checkpoint(plan.start, plan.model_dir, "A run of no steps only evaluates, so it")
        return dataclasses.replace(plan, mode=Mode.EVALUATE)

    allowed = changes.allowed_names(plan.settings, plan.invocation.flag_set, plan.data.batch_size_flag)
    plan = dataclasses.replace(plan, fingerprints=fingerprints_of(plan.data, plan.settings))
    if plan.settings.clean:
        return plan
    # All are read now, so that a damaged file is reported before any step.
    keeper.ranking(plan.model_dir)
    history.read(plan.model_dir)
    results = metrics.evaluation_at(plan.model_dir, plan.first_step)
    if plan.start is None:
        folder_checks.check_can_start_afresh(plan.model_dir)
        return plan

    if record := plan.record:
        found = changes.of_flags(record, plan.recorded_flags, plan.settings, plan.invocation.flag_set)
        data = plan.data
        found = changes.with_those_of_the_data(found, record, plan.fingerprints, data.batch_size, data.batch_size_flag)
        changes.refuse_fixed(found, allowed, plan.start.prefix)
        is_halted = record.halted_at == plan.first_step and all(change.kind == "free" for change in found)
        plan = dataclasses.replace(plan, changes=found, halted=is_halted)
    if not (plan.can_evaluate and (plan.halted or plan.schedule.evaluates_at(plan.first_step))):
        return plan
    if results:
        reached = plan.workload.goal.reached(results, plan.schedule.stop_threshold)
        return dataclasses.replace(plan, threshold_reached=reached)
    return dataclasses.replace(plan, evaluation_owed=True)


def _plan_benchmark(plan: Plan) -> Plan:
    reporting = Reporting.of(plan.settings)
    available = plan.schedule.total_steps
    warmup = reporting.benchmark_warmup_steps or max(1, min(10, available // 2))
    if available <= warmup:
        raise UsageError(
            f"--benchmark has nothing to time: the run has {available} steps, and {warmup} are warm-up. "
            "Make the run longer, or lower --benchmark_warmup_steps."
        )
    total = min(available, warmup + reporting.benchmark_steps)
    return dataclasses.replace(plan, schedule=Schedule(total), warmup_steps=warmup)
