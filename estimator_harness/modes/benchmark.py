"""The `--benchmark` mode: it times training steps and saves nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from estimator_harness.base import console
from estimator_harness.engine.core.step_hook import StepHook
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.engine.training.log_errors import handling_log_errors
from estimator_harness.engine.training.progress import Progress, describe_setup
from estimator_harness.engine.training.train_call import run_steps
from estimator_harness.planning.plan import Plan
from estimator_harness.toolkit.latency import latency_percentiles


def benchmark(plan: Plan, model: Model) -> dict[str, float]:
    """Times the steps that follow the warm-up, and logs and returns their throughput and latencies."""
    timed = len(plan.steps) - plan.warmup_steps
    console.tell(f"Timing {timed} steps after {plan.warmup_steps} of warm-up, {describe_setup(plan)}.")
    with Progress(plan) as progress:
        timer = _TimingHook(plan, model, progress)
        run_steps(model, timer, plan.settings.seed)
    results = _statistics(plan, timer.seconds)
    if model.cluster.is_chief:
        with handling_log_errors():
            plan.workload.log(model.params()).benchmark(dict(results), timer.seconds)
    return results


class _TimingHook(StepHook):
    def __init__(self, plan: Plan, model: Model, progress: Progress) -> None:
        super().__init__(plan.steps, model.signal, model.cluster)
        self._model = model
        self._warmup_steps = plan.warmup_steps
        self._progress = progress
        self.seconds: list[float] = []
        """The duration of each step after the warm-up."""

    def begin(self) -> None:
        self._model.finish_training()
        super().begin()

    def before_first_step(self, session: Any) -> None:
        if self.cluster.shard.count > 1:
            self.broadcast_weights(session)

    def after_step(self, context: Any, loss: float, seconds: float, fetched: Any) -> None:
        self._progress.step_done(self.step, loss, seconds)
        if self.step > self._warmup_steps:
            self.seconds.append(seconds)


def _statistics(plan: Plan, seconds: Sequence[float]) -> dict[str, float]:
    mean_ms = float(np.mean(1000 * np.array(seconds)))
    return {
        "batch_size": plan.data.batch_size,
        "warmup_steps": plan.warmup_steps,
        "timed_steps": len(seconds),
        "examples_per_second": 1000 * plan.data.batch_size / mean_ms,
        "latency_ms_mean": mean_ms,
        **{f"latency_ms_p{rank}": ms for rank, ms in latency_percentiles(seconds, (50, 90, 95, 99)).items()},
    }
