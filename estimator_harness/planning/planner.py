"""Decides what a launch will do, and refuses it if it cannot work. Nothing is written."""

import dataclasses
import os
import re
import secrets
from pathlib import Path

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import IndexedSource
from estimator_harness.options.common import MAX_SEED, Reporting, Run
from estimator_harness.options.settings import Settings
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.planning.schedule import Schedule, check_batch_fits
from estimator_harness.run_folder import checkpoints, clean, hparams, keeper, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.runtime.seeding import seed_python
from estimator_harness.workload import WarmStart, Workload


def make_plan(workload: Workload, settings: Settings) -> Plan:
    """The quick checks come before the data is read, which can take minutes."""
    run = Run.of(settings)
    mode, mode_flag = _mode(workload, settings)
    if run.export_dir and not workload.exports:
        raise UsageError(f"--export_dir: the workload {workload.name} defines no exports. Leave the flag out.")
    model_dir = Path() if mode is Mode.BENCHMARK else _check_folders(run, mode, settings)

    continues = not run.clean and mode is not Mode.BENCHMARK
    start = checkpoints.newest(model_dir) if continues else None
    imported = workload.importer(settings) if continues and workload.importer and not start else None
    if imported:
        start = Checkpoint(model_dir, int(imported["global_step"]))
    if mode not in (Mode.TRAIN, Mode.BENCHMARK):
        _require_checkpoint(start, model_dir, f"--{mode_flag}")
        if start and (named := checkpoints.named_in_state(model_dir)) not in (None, start.name):
            warn(f"Using the newest checkpoint, {start.name}, although the state file in {model_dir} names {named}.")
    trains_from_zero = mode is Mode.TRAIN and (start is None or start.step == 0)
    warm_start = _warm_start(workload, settings, model_dir) if trains_from_zero else None
    if run.seed is None:
        settings = settings.with_values(seed=_recorded_or_new_seed(model_dir if continues else None))
    if workload.check:
        workload.check(settings)

    seed_python(settings.seed)
    data = workload.data(settings)
    plan = Plan(
        workload=workload,
        settings=settings.with_values(**{name: value for name, value in data.facts.items() if name in settings}),
        data=data,
        mode=mode,
        mode_flag=mode_flag,
        model_dir=model_dir,
        start=start,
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


def _check_folders(run: Run, mode: Mode, settings: Settings) -> Path:
    if not run.model_dir:
        raise UsageError("--model_dir is required. Name the folder for this run.")
    model_dir = Path(run.model_dir).expanduser()
    _check_has_no_wildcard(model_dir, "model_dir")
    _check_can_hold_files(model_dir, "model_dir", must_write=mode is Mode.TRAIN)
    if run.export_dir:
        _check_can_hold_files(Path(run.export_dir).expanduser(), "export_dir", must_write=True)
    if not settings.was_given("model_dir"):
        if run.clean:
            raise UsageError(f"--clean would delete from the default folder, {model_dir}. Name one with --model_dir.")
        warn(f"--model_dir is not set, so the run folder is {model_dir}.")
    if run.clean:
        clean.check_is_run_or_empty(model_dir)
    return model_dir


def _check_has_no_wildcard(path: Path, flag: str) -> None:
    if found := re.search(r"[\[*?\\]", str(path)):
        raise UsageError(
            f"--{flag}={path}: TensorFlow takes the {found[0]} for a pattern, and cannot read checkpoints there. "
            "Use a path without [, *, ? and \\."
        )


def _check_can_hold_files(folder: Path, flag: str, *, must_write: bool) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"--{flag}={folder}: {existing} is not a folder. Name a folder.")
    if must_write and not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"--{flag}={folder}: {existing} is read-only. Name a folder that you can write to.")


def _require_checkpoint(start: Checkpoint | None, model_dir: Path, who: str) -> None:
    if start is None:
        raise UsageError(f"{who} needs a checkpoint, and --model_dir={model_dir} has none. Name a trained run.")


def _recorded_or_new_seed(model_dir: Path | None) -> int:
    recorded = hparams.read(model_dir).get("seed") if model_dir else None
    return recorded if isinstance(recorded, int) and 0 <= recorded <= MAX_SEED else secrets.randbelow(2**31)


def _warm_start(workload: Workload, settings: Settings, model_dir: Path) -> WarmStart | None:
    asked = workload.warm_start(settings) if workload.warm_start else None
    if asked is None:
        return None
    prefix = checkpoints.find_prefix(Path(asked.path).expanduser())
    if prefix is None:
        raise UsageError(
            f"--{asked.flag}={asked.path}: there is no checkpoint. Name a run folder, or a prefix such as "
            "RUN/model.ckpt-100."
        )
    _check_has_no_wildcard(prefix, asked.flag)
    if settings.clean and Path(f"{prefix}.index").resolve() in map(Path.resolve, clean.own_files(model_dir)):
        raise UsageError(f"--clean would delete --{asked.flag}={asked.path}. Use another --model_dir.")
    return dataclasses.replace(asked, path=str(prefix))


def _plan_training(plan: Plan) -> Plan:
    if plan.schedule.total_steps == 0:
        if plan.settings.clean:
            raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
        _require_checkpoint(plan.start, plan.model_dir, "A run of no steps only evaluates, so it")
        return dataclasses.replace(plan, mode=Mode.EVALUATE)
    if plan.settings.clean:
        return plan

    # Both are read now, so that a damaged file is reported before any step.
    evaluations = metrics.evaluations(plan.model_dir)
    keeper.ranking(plan.model_dir)
    if plan.start is None and (evaluations or (plan.model_dir / checkpoints.STATE_FILE).exists()):
        raise UsageError(
            f"--model_dir={plan.model_dir} holds a run, but none of its model.ckpt-<step> files. "
            "Put a checkpoint back, use another folder, or start again with --clean."
        )
    if plan.start is None and (record := hparams.read(plan.model_dir)) and not hparams.describes_a_run(record):
        raise UsageError(
            f"--model_dir={plan.model_dir} has an {hparams.FILE_NAME} that is not a run's. Use another folder."
        )
    if not (plan.start and plan.can_evaluate and plan.schedule.evaluates_at(plan.first_step)):
        return plan
    if results := evaluations.get(plan.first_step):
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
