"""Writes the log records of NVIDIA's nnU-Net trainer, to `<results>/<logname>` and to stdout."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness import AnyPath, DLLogger, Log, as_path
from unet3d.metric_names import ORIGINAL_DICE, class_metrics
from unet3d.nnunet.original.flags import ALIASES, DEFAULT_TASK, ORIGINAL_NAMES
from unet3d.original.log_file import continues_log

_LOGGED_AS = {"loss_batch_reduction": "reduce_batch", "loss_include_background": "include_background"}
_UNITS = {
    **dict.fromkeys(("dice_score", "eval_dice_nobg")),
    **dict.fromkeys(("throughput_predict", "throughput_train"), "images/s"),
    **dict.fromkeys(("latency_predict_mean", "latency_train_mean"), "ms"),
}


def log_file(flags: Mapping[str, Any]) -> AnyPath | None:
    """Returns the path of the log file, or `None` if the launch writes none."""
    if not (flags["use_dllogger"] and flags["model_dir"]):
        return None
    return (
        as_path(flags["logname"])
        if flags["logname"].startswith("/")
        else as_path(flags["model_dir"]) / flags["logname"]
    )


class NnunetLog(Log):
    def open(self) -> DLLogger:
        """Opens the log, and writes the record of the flags."""
        params = self.params
        path, stdout = log_file(params), params.use_dllogger and not params.quiet
        logger = DLLogger(path, append=continues_log(params, path), stdout=stdout, step_format="Step: {} ")
        flags = {**params.recorded_flags, "task": params.task or DEFAULT_TASK}
        logger.log("PARAMETER", {_LOGGED_AS.get(name, name): flags[ALIASES.get(name, name)] for name in ORIGINAL_NAMES})
        logger.declare(_UNITS)
        return logger

    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        self._logger, self._began = self.open(), time.monotonic()
        self._best: float | None = self.params.best_elsewhere
        self._latest: dict[str, float] = {}
        for row in earlier_rows():
            self._update_scores(row)

    def row(self, row: Mapping[str, Any]) -> None:
        is_best = self._update_scores(row)
        if row["split"] == "eval":
            data = {"dice_value": self._latest["dice"], "dice_max": self._best}
            data |= {f"L{number}": score for number, score in enumerate(self._by_class(row))}
            data |= {"time_to_train": time.monotonic() - self._began} if is_best else {}
            self._logger.log(row["step"], data)

    def end(self) -> None:
        data = {"train_loss": self._latest.get("train_loss")}
        if "dice" in self._latest:
            data |= {"val_loss": 1 - self._latest["dice"], "dice": self._best}
        if known := {name: round(value, 5) for name, value in data.items() if value is not None}:
            self._logger.log((), known)

    def evaluation(self, row: Mapping[str, Any]) -> None:
        by_class = self._by_class(row)
        self.open().log((), {"eval_dice": statistics.fmean(by_class), "eval_dice_nobg": statistics.fmean(by_class[1:])})

    def benchmark(self, results: Mapping[str, float], seconds: Sequence[float]) -> None:
        self.timing("train", seconds, self.params.batch_size * self.params.replica_count)

    def timing(self, mode: str, seconds: Sequence[float], batch_size: int) -> None:
        from unet3d.original.timing import timing_figures

        self.open().log((), timing_figures(mode, seconds, batch_size, mean_of_rates=self.params.revision == "earlier"))

    def _update_scores(self, row: Mapping[str, Any]) -> bool:
        """Updates the latest and the best scores from a row, and returns whether the row is a new best."""
        if "train_loss" in row:
            self._latest["train_loss"] = float(row["train_loss"])
        if row["split"] != "eval":
            return False
        score = self._latest["dice"] = statistics.fmean(self._by_class(row)[1:])
        if is_best := self._best is None or score > self._best:
            self._best = score
        return is_best

    def _by_class(self, row: Mapping[str, Any]) -> list[float]:
        """Returns a row's scores by the rule of NVIDIA's trainer.

        A row without that list was itself scored by that rule.
        """
        return list(map(float, row.get(ORIGINAL_DICE) or (row[name] for name in class_metrics(self.params))))
