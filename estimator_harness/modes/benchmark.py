"""`--benchmark`: times training steps."""

from typing import Any

import numpy as np

from estimator_harness.engine.core.steps import StepHook
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.engine.training.progress import Progress
from estimator_harness.planning.plan import Plan


class Benchmark(StepHook):
    def __init__(self, plan: Plan, model: Model, progress: Progress) -> None:
        super().__init__(plan, model)
        self._progress = progress
        self.seconds: list[float] = []

    def prepare(self, session: Any) -> None:
        if self.cluster.shard.count > 1:
            self.share_weights(session)

    def after_step(self, context: Any, loss: float, seconds: float, got: Any) -> None:
        self._progress.step_done(self.step, loss, seconds)
        if self.step > self.plan.warmup_steps:
            self.seconds.append(seconds)

    def results(self) -> dict[str, float]:
        milliseconds = 1000 * np.array(self.seconds)
        return {
            "batch_size": self.plan.data.batch_size,
            "warmup_steps": self.plan.warmup_steps,
            "timed_steps": len(milliseconds),
            "examples_per_second": 1000 * self.plan.data.batch_size / float(milliseconds.mean()),
            "latency_ms_mean": float(milliseconds.mean()),
            **{f"latency_ms_p{rank}": float(np.percentile(milliseconds, rank)) for rank in (50, 90, 95, 99)},
        }
