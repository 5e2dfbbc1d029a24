"""Carries out a plan: session config → run config → Estimator."""

import contextlib
import dataclasses
import tempfile
import time
from pathlib import Path

import tensorflow as tf

from estimator_harness import console
from estimator_harness.errors import Stopped
from estimator_harness.inputs.order import Stream, stream_seed
from estimator_harness.options.common import Hardware
from estimator_harness.planning.plan import Mode, Plan
from estimator_harness.run_folder import checkpoints, files, hparams, metrics
from estimator_harness.runtime import configs
from estimator_harness.runtime.broadcast_patch import BroadcastPatch
from estimator_harness.runtime.cluster import Cluster
from estimator_harness.runtime.devices import fit_to_machine
from estimator_harness.training.benchmark import Benchmark
from estimator_harness.training.checkpoint_writer import write_variables
from estimator_harness.training.closing_summary import tell_closing_summary
from estimator_harness.training.evaluator import Evaluator
from estimator_harness.training.export import export
from estimator_harness.training.inference import Predictor
from estimator_harness.training.model import Model
from estimator_harness.training.progress import Progress, describe_results
from estimator_harness.training.recorder import Recorder, WriteFailed
from estimator_harness.training.signals import StopSignal
from estimator_harness.training.steps import run_steps
from estimator_harness.training.trainer import Trainer


def execute(plan: Plan, cluster: Cluster) -> None:
    hardware = fit_to_machine(Hardware.of(plan.settings), cluster.shard.count)
    plan = dataclasses.replace(plan, settings=plan.settings.with_values(num_gpus=hardware.num_gpus))
    if hardware.num_gpus and hardware.deterministic:
        tf.config.experimental.enable_op_determinism()
    is_patched = hardware.use_xla and hardware.patch_assert_broadcastable

    with tempfile.TemporaryDirectory() as scratch, BroadcastPatch() if is_patched else contextlib.nullcontext():
        if plan.imported:
            # It enters the run folder only once it is known to fit.
            plan = dataclasses.replace(plan, start=write_variables(plan.imported, Path(scratch)), imported=None)
        config = configs.run_config(
            configs.session_config(hardware, cluster.local_rank),
            # An Estimator restores whatever its folder holds, so a benchmark gets an empty one.
            model_dir=scratch if plan.mode is Mode.BENCHMARK else str(plan.model_dir),
            seed=stream_seed(plan.settings.seed, Stream.GRAPH) % 2**31,
        )
        model = Model(plan, cluster, config)
        match plan.mode:
            case Mode.TRAIN:
                _train(plan, model, cluster)
            case Mode.BENCHMARK:
                _benchmark(plan, model, cluster)
            case Mode.EVALUATE:
                _evaluate(plan, model)
            case Mode.OWN:
                predict = Predictor(model).with_weights(plan.checkpoint)
                plan.workload.modes[plan.mode_flag](predict, model.params())
        if plan.settings.export_dir:
            newest = checkpoints.newest(plan.model_dir) or plan.checkpoint
            for exported in export(plan, model, newest):
                console.tell(f"Exported step {newest.step} to {exported}")


def _train(plan: Plan, model: Model, cluster: Cluster) -> None:
    began = time.monotonic()
    if plan.steps:
        start = f"Resuming from step {plan.first_step}" if plan.start else "Starting at step 0"
        console.tell(f"{start} of {plan.schedule.total_steps} in {plan.model_dir}, {_circumstances(plan)}.")
    with StopSignal() as signal, Progress(plan) as progress, Recorder(plan) as recorder:
        trainer = Trainer(plan, Evaluator(plan, model), recorder, progress, signal)
        if plan.evaluation_owed:
            trainer.evaluate(plan.checkpoint)
        if plan.steps and not trainer.threshold_reached and not (plan.start and signal.received):
            run_steps(model, cluster, trainer)
        else:
            recorder.prepare_folder()  # A kill during the last save leaves the state file behind.
    if signal.received:
        without = ", without --clean" if plan.settings.clean else ""
        raise Stopped(
            f"Stopped by {signal.received.name} with step {trainer.step} saved. "
            f"To continue, run the same command again{without}."
        )
    seconds = time.monotonic() - began
    tell_closing_summary(plan, trainer.step, threshold_reached=trainer.threshold_reached, seconds=seconds)


def _evaluate(plan: Plan, model: Model) -> None:
    row = Evaluator(plan, model).evaluate(plan.checkpoint)
    console.tell(f"step {plan.first_step} of {plan.model_dir}  {describe_results(row)}")
    print(files.to_json(row), flush=True)
    is_run = any((plan.model_dir / name).exists() for name in (hparams.FILE_NAME, checkpoints.STATE_FILE))
    if plan.settings.eval_only and not is_run:
        return  # Bare checkpoints, as in best/, get no run folder built around them.
    try:
        with Recorder(plan) as recorder:
            if not plan.settings.eval_only:  # A run of no steps is still a training launch.
                recorder.record_flags()
            if row["step"] not in metrics.evaluations(plan.model_dir):
                recorder.record_evaluation(row)
    except WriteFailed as error:
        console.warn(f"The result is not recorded. {error}")


def _benchmark(plan: Plan, model: Model, cluster: Cluster) -> None:
    timed = len(plan.steps) - plan.warmup_steps
    console.tell(f"Timing {timed} steps after {plan.warmup_steps} of warm-up, {_circumstances(plan)}.")
    with Progress(plan) as progress:
        benchmark = Benchmark(plan, progress)
        run_steps(model, cluster, benchmark)
    print(files.to_json(benchmark.results()), flush=True)


def _circumstances(plan: Plan) -> str:
    device = "GPU" if plan.settings.num_gpus else "CPU"
    return f"on the {device}, with batch {plan.data.batch_size} and seed {plan.settings.seed}"
