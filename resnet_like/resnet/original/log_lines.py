"""Prints the log lines of `--hooks` in the Assemble-ResNet trainer's format, and feeds its benchmark logger."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness import Log
from resnet_like.resnet.original.benchmark_log import BenchmarkLog, print_line
from resnet_like.resnet.original.flags import Logging

_LOGGED = ("cross_entropy", "learning_rate", "train_accuracy", "train_ece")
_SECONDS_BETWEEN_METRICS = 600


class HookLines(Log):
    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        self._options = Logging.of(self.params)
        self._benchmark_log = BenchmarkLog(self.params)
        self._metrics_due = time.monotonic()
        self._steps, self._seconds = -1, 0.0

    def step(self, step: int, loss: float, seconds: float) -> None:
        self._steps += 1
        self._seconds += seconds if self._steps else 0  # The first step also optimizes the graph.

    def row(self, row: Mapping[str, Any]) -> None:
        if row["split"] == "eval":
            self._benchmark_log.evaluation(row)
            return
        tensors = {name: row.get(name, 0) for name in _LOGGED}  # Mixed labels have no accuracy.
        if self._options.has_hook("LoggingTensorHook"):
            print_line(", ".join(f"{name} = {value:.8g}" for name, value in tensors.items()))
        if self._options.has_hook("LoggingMetricHook") and time.monotonic() >= self._metrics_due:
            self._metrics_due = time.monotonic() + _SECONDS_BETWEEN_METRICS
            self._benchmark_log.metrics(tensors, row["step"])
        if self._options.has_hook("ExamplesPerSecondHook") and self._seconds:
            average = self._steps * self.params.batch_size / self._seconds
            rates = {"average_examples_per_sec": average, "current_examples_per_sec": row["examples_per_second"]}
            self._benchmark_log.metrics(rates, row["step"])

    def evaluation(self, row: Mapping[str, Any]) -> None:
        BenchmarkLog(self.params, trains=False).evaluation(row)
        super().evaluation(row)
