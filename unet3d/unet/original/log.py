"""Writes the log lines of NVIDIA's UNet3D trainer, to stdout and to `--log_dir`."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness import DLLogger, Log, as_path
from unet3d.metric_names import ORIGINAL_DICE, class_metrics
from unet3d.original.log_file import continues_log
from unet3d.unet.metric_names import whole_metric

_UNITS = {"whole_tumor": None, "throughput_test": "volumes/s", "throughput_train": "volumes/s"}


class UnetLog(Log):
    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        self._logger = self._open()
        self._seconds: list[float] = []
        self._earlier_rows = earlier_rows

    def step(self, step: int, loss: float, seconds: float) -> None:
        if self.params.exec_mode == "debug_train":
            self._seconds.append(seconds)
        if (step - 1) % self.params.log_every == 0:
            import numpy as np

            self._logger.log((step - 1,), {"total_loss_ref:0": str(np.float32(loss))})

    def end(self) -> None:
        """Logs the timing of `debug_train`, and then the last evaluation, even if an earlier launch ran it."""
        if timed := self._seconds[self.params.warmup_steps :]:
            self._logger.log((), self._figures("train", timed))
        if self.params.exec_mode == "train_and_evaluate":
            rows = [row for row in self._earlier_rows() if row["split"] == "eval"]
            if rows:
                self._logger.log((), self._scores(rows[-1]))

    def evaluation(self, row: Mapping[str, Any]) -> None:
        self._open().log((), self._scores(row))

    def benchmark(self, results: Mapping[str, float], seconds: Sequence[float]) -> None:
        self.timing("train", seconds)

    def timing(self, mode: str, seconds: Sequence[float]) -> None:
        self._open().log((), self._figures(mode, seconds))

    def _open(self) -> DLLogger:
        params = self.params
        path = as_path(params.log_dir) if params.log_dir else None
        logger = DLLogger(path, append=continues_log(params, path))
        if params.revision != "2020":
            logger.declare(_UNITS)
        return logger

    def _scores(self, row: Mapping[str, Any]) -> dict[str, float]:
        params = self.params
        is_camel = params.metric_names == "CamelCase" if params.metric_names else params.revision == "2020"
        names = [*class_metrics(params)[1:], "mean_dice", whole_metric(params)]
        if ORIGINAL_DICE in row:
            *by_class, whole = row[ORIGINAL_DICE]
            row = dict(zip(names, [*by_class, statistics.fmean(by_class), whole], strict=True))
        return {name.title().replace("_", "") if is_camel else name: row[name] for name in names}

    def _figures(self, mode: str, seconds: Sequence[float]) -> dict[str, float]:
        from unet3d.original import timing

        batch_size = self.params.batch_size * (self.params.replica_count if mode == "train" else 1)
        if self.params.revision == "2020":
            return timing.timing_figures_of_2020(mode, seconds, batch_size)
        return timing.timing_figures(mode, seconds, batch_size, mean_of_rates=True)
