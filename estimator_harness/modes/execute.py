"""Carries out a plan, in whichever mode."""

import contextlib
import time
from collections.abc import Iterator

import tensorflow as tf

from estimator_harness.api.log import Log
from estimator_harness.api.result import Result
from estimator_harness.base import console
from estimator_harness.base.errors import HarnessError, Interrupted, WriteFailed
from estimator_harness.distributed.cluster import Cluster
from estimator_harness.engine.core import guarantee
from estimator_harness.engine.core.steps import run_steps
from estimator_harness.engine.evaluation.evaluator import Evaluator
from estimator_harness.engine.model.inference import Predictor
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.engine.training import launch_record
from estimator_harness.engine.training.log_calls import writing_the_log
from estimator_harness.engine.training.progress import Progress
from estimator_harness.engine.training.recorder import IdleRecorder, Recorder
from estimator_harness.engine.training.trainer import NoStepWanted, Trainer
from estimator_harness.hardware.signals import StopSignal
from estimator_harness.modes.benchmark import Benchmark
from estimator_harness.modes.closing_summary import tell_closing_summary
from estimator_harness.modes.dry_run import print_plan
from estimator_harness.modes.evaluation_report import report_evaluation
from estimator_harness.modes.export import export
from estimator_harness.modes.process_setup import set_up
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import checkpoints, history, metrics
from estimator_harness.run_folder.history_events import Exported
from estimator_harness.run_folder.lock import RunLock


def execute(plan: Plan, cluster: Cluster, lock: RunLock, signal: StopSignal) -> Result:
    with set_up(plan, cluster) as (plan, config), _naming_a_pruned_checkpoint(plan), launch_record.recording_code(plan):
        model = Model(plan, cluster, config, signal)
        numerics = guarantee.numerics(plan, cluster)
        if plan.settings.dry_run:
            print_plan(plan, model, numerics)
            return Result()
        recorder = (Recorder if cluster.is_chief else IdleRecorder)(plan, lock, numerics)
        step, row = plan.first_step, None
        match plan.mode:
            case Mode.TRAIN:
                step = _train(plan, model, recorder)
                row = metrics.evaluation_at(plan.model_dir, step)
            case Mode.BENCHMARK:
                return Result(metrics=_benchmark(plan, model))
            case Mode.EVALUATE:
                row = Evaluator(plan, model).evaluate(plan.checkpoint)
                if cluster.is_chief:
                    report_evaluation(plan, model, recorder, row)
            case Mode.OWN | Mode.STANDALONE:
                _run_job(plan, model)
        exports = _export(plan, model, signal) if plan.settings.export_dir and cluster.is_chief else []
        saved = checkpoints.Checkpoint(plan.checkpoint_dir, step)
        numbers = {name: value for name, value in (row or {}).items() if name not in ("step", "split")}
        return Result(step, str(saved.prefix) if saved.index.exists() else None, numbers, tuple(exports))


def _train(plan: Plan, model: Model, recorder: Recorder) -> int:
    began, signal = time.monotonic(), model.signal
    if plan.steps:
        start = f"Resuming from step {plan.first_step}" if plan.start else "Starting at step 0"
        console.tell(f"{start} of {plan.schedule.total_steps} in {plan.model_dir}, {_circumstances(plan)}.")
        for change in plan.changes:
            if change.kind != "free":
                console.warn(f"Changed from step {plan.first_step} on: {change}")
    log = (plan.workload.log if model.cluster.is_chief else Log)(model.params())
    with signal.interrupting(False), Progress(plan) as progress, recorder:
        trainer = Trainer(plan, model, recorder, progress, log)
        if plan.steps:
            with contextlib.suppress(NoStepWanted):
                run_steps(model, trainer)
        else:
            if plan.evaluation_owed:
                trainer.evaluate(plan.checkpoint)
                trainer.agree()
            trainer.begin_log()
        if signal.received and not trainer.is_finished:
            raise signal.stopped(trainer.step)
    with writing_the_log():
        log.end()
    seconds = time.monotonic() - began
    tell_closing_summary(plan, trainer.step, threshold_reached=trainer.threshold_reached, seconds=seconds)
    return trainer.step


@contextlib.contextmanager
def _naming_a_pruned_checkpoint(plan: Plan) -> Iterator[None]:
    """A reader holds no lock."""
    try:
        yield
    except (tf.errors.OpError, ValueError):
        if plan.mode is Mode.TRAIN or not plan.start or plan.start.index.exists():
            raise
        raise HarnessError(f"Another launch has just pruned {plan.start.prefix}. Run the same command again.") from None


def _export(plan: Plan, model: Model, signal: StopSignal) -> list[str]:
    newest = (plan.mode is Mode.TRAIN and checkpoints.newest(plan.checkpoint_dir)) or plan.checkpoint
    try:
        with signal.interrupting():
            folders = list(map(str, export(plan, model, newest)))
        if plan.mode is Mode.TRAIN:
            history.append(plan.model_dir, history.read(plan.model_dir)[-1].number, Exported(step=newest.step))
    except Interrupted:
        raise signal.stopped(newest.step) from None
    except (OSError, tf.errors.ResourceExhaustedError, tf.errors.PermissionDeniedError) as error:
        raise WriteFailed(plan.settings.export_dir, error) from None
    for folder in folders:
        console.tell(f"Exported step {newest.step} to {folder}")
    return folders


def _benchmark(plan: Plan, model: Model) -> dict[str, float]:
    timed = len(plan.steps) - plan.warmup_steps
    console.tell(f"Timing {timed} steps after {plan.warmup_steps} of warm-up, {_circumstances(plan)}.")
    with Progress(plan) as progress:
        benchmark = Benchmark(plan, model, progress)
        run_steps(model, benchmark)
    if model.cluster.is_chief:
        with writing_the_log():
            plan.workload.log(model.params()).benchmark(benchmark.results(), benchmark.seconds)
    return benchmark.results()


def _run_job(plan: Plan, model: Model) -> None:
    workload = plan.workload
    job = workload.modes[plan.mode_flag] if plan.mode is Mode.OWN else workload.standalone_job(plan.settings)
    assert job is not None
    job(Predictor(model).with_weights(plan.start), model.job_params(plan.first_step))


def _circumstances(plan: Plan) -> str:
    kind, replicas = "GPU" if plan.settings.num_gpus else "CPU", plan.settings.replica_count
    devices = f"{replicas} {kind} {'ranks' if plan.invocation.rank_count > 1 else 'devices'}"
    precision = (
        f" in {plan.settings.amp_dtype}" if plan.settings.use_amp and plan.settings.amp_dtype != "float32" else ""
    )
    return (
        f"on {devices if replicas > 1 else f'the {kind}'}{precision}, "
        f"with batch {plan.data.batch_size} and seed {plan.settings.seed}"
    )
