"""Decides what a launch will do, and refuses it if it cannot work. Nothing is written."""

import dataclasses
import enum
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.inputs.sources import Data, IndexedSource
from estimator_harness.options.common import MAX_SEED, Reporting, Run
from estimator_harness.options.settings import Settings
from estimator_harness.planning.schedule import Schedule
from estimator_harness.run_folder import checkpoints, clean, hparams, keeper, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.workload import WarmStart, Workload


class Mode(enum.Enum):
    TRAIN = "train"
    EVALUATE = "eval_only"
    EXPORT = "export_only"
    BENCHMARK = "benchmark"


@dataclass(frozen=True, kw_only=True)
class Plan:
    workload: Workload
    settings: Settings
    """With the seed and the values found in the data filled in."""
    data: Data
    mode: Mode
    model_dir: Path
    start: Checkpoint | None = None
    """The checkpoint to resume, evaluate or export."""
    warm_start: WarmStart | None = None
    schedule: Schedule = dataclasses.field(default_factory=lambda: Schedule(total_steps=0))
    evaluation_owed: bool = False
    """The last launch saved `start` and ended before it had evaluated it."""
    threshold_reached: bool = False
    warmup_steps: int = 0

    @property
    def first_step(self) -> int:
        return self.start.step if self.start else 0

    @property
    def steps(self) -> range:
        """The values of the global step from which a training step remains to be made."""
        return range(self.first_step, self.first_step if self.threshold_reached else self.schedule.total_steps)


def make_plan(workload: Workload, settings: Settings) -> Plan:
    run = Run.of(settings)
    mode = _mode(settings)
    model_dir = _check_folders(run, mode, settings)
    if run.export_dir and not workload.exports:
        raise UsageError(f"--export_dir: the workload {workload.name} defines no exports. Leave the flag out.")
    is_fresh = run.clean or mode is Mode.BENCHMARK
    start = None if is_fresh else checkpoints.newest(model_dir)
    if mode in (Mode.EVALUATE, Mode.EXPORT):
        _require_checkpoint(start, model_dir, f"--{mode.value}")
    trains_from_zero = mode is Mode.TRAIN and (start is None or start.step == 0)
    warm_start = _warm_start(workload, settings, model_dir) if trains_from_zero else None
    if run.seed is None:
        settings = settings.with_values(seed=_seed(None if is_fresh else model_dir))

    data = workload.data(settings)
    settings = settings.with_values(**{name: value for name, value in data.facts.items() if name in settings})
    plan = Plan(workload=workload, settings=settings, data=data, mode=mode, model_dir=model_dir, start=start)
    if mode is Mode.EXPORT:
        return plan
    if mode is Mode.EVALUATE:
        return _plan_evaluation(plan)

    if isinstance(data.train, IndexedSource):
        check_batch_fits(data.batch_size, data.train.count, data.batch_size_flag)
    plan = dataclasses.replace(plan, schedule=workload.schedule(settings, data), warm_start=warm_start)
    if mode is Mode.BENCHMARK:
        return _plan_benchmark(plan)
    if plan.schedule.total_steps == 0:
        if run.clean:
            raise UsageError("--clean would delete the checkpoint that a run of no steps evaluates. Leave it out.")
        _require_checkpoint(start, model_dir, "A run of no steps")
        return _plan_evaluation(plan)
    return _plan_training(plan)


def check_batch_fits(batch_size: int, examples: int, flag: str) -> None:
    if batch_size > examples:
        raise UsageError(
            f"--{flag}={batch_size} is larger than the training set, which has {examples} examples. "
            f"Use --{flag}={examples} or less."
        )


def _mode(settings: Settings) -> Mode:
    asked = [mode for mode in (Mode.EVALUATE, Mode.EXPORT, Mode.BENCHMARK) if settings[mode.value]]
    if settings.clean and asked:
        raise UsageError(f"--clean would delete the run, and --{asked[0].value} trains no new one. Leave --clean out.")
    if settings.benchmark and (other := "eval_only" if settings.eval_only else settings.export_dir and "export_dir"):
        raise UsageError(f"--benchmark times training and saves nothing. Leave --{other} out.")
    return asked[0] if asked else Mode.TRAIN


def _check_folders(run: Run, mode: Mode, settings: Settings) -> Path:
    if mode is Mode.BENCHMARK:
        return Path(run.model_dir or "")
    if not run.model_dir:
        raise UsageError("--model_dir is required. Name the folder for this run.")
    model_dir = Path(run.model_dir).expanduser()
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


def _check_can_hold_files(folder: Path, flag: str, *, must_write: bool) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise UsageError(f"--{flag}={folder}: {existing} is not a folder. Name a folder.")
    if must_write and not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"--{flag}={folder}: {existing} is read-only. Name a folder that you can write to.")


def _require_checkpoint(start: Checkpoint | None, model_dir: Path, who: str) -> None:
    if start is None:
        raise UsageError(f"{who} needs a checkpoint, and --model_dir={model_dir} has none. Name a trained run.")


def _seed(model_dir: Path | None) -> int:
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
    if settings.clean and Path(f"{prefix}.index").resolve() in map(Path.resolve, clean.own_files(model_dir)):
        raise UsageError(f"--clean would delete --{asked.flag}={asked.path}. Use another --model_dir.")
    return dataclasses.replace(asked, path=str(prefix))


def _plan_evaluation(plan: Plan) -> Plan:
    if plan.data.validation is None:
        raise UsageError(f"The workload {plan.workload.name} has no validation data, so it cannot evaluate.")
    return dataclasses.replace(plan, mode=Mode.EVALUATE)


def _plan_training(plan: Plan) -> Plan:
    if plan.settings.clean:
        return plan
    # Read now, so that a damaged file is reported before any step.
    evaluations = metrics.evaluations(plan.model_dir)
    keeper.ranking(plan.model_dir)
    if plan.start is None:
        _refuse_lost_checkpoints(plan.model_dir, has_results=bool(evaluations))
    if plan.data.validation is None or not plan.schedule.evaluates_at(plan.first_step):
        return plan
    results = evaluations.get(plan.first_step)
    if results is None:
        return dataclasses.replace(plan, evaluation_owed=True)
    return dataclasses.replace(
        plan, threshold_reached=plan.workload.goal.reached(results, plan.schedule.stop_threshold)
    )


def _refuse_lost_checkpoints(model_dir: Path, *, has_results: bool) -> None:
    if has_results or (model_dir / checkpoints.STATE_FILE).exists():
        raise UsageError(
            f"--model_dir={model_dir} holds a run, but none of its model.ckpt-<step> files. "
            "Put a checkpoint back, use another folder, or start again with --clean."
        )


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
    return dataclasses.replace(plan, schedule=Schedule(total, epochs=plan.schedule.epochs), warmup_steps=warmup)
