"""Writes the log of NVIDIA's trainer: DLL lines on stdout, DLLL lines in `--log_filename`, and `params.yaml`."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from estimator_harness import DLLogger, Log, as_path, warn, write_file
from resnet_like.efficientnet.flags import runs_training_steps
from resnet_like.efficientnet.inference.passes import PassResult, passes_in
from resnet_like.efficientnet.original.flags import ALIASES
from resnet_like.efficientnet.variables import EMA
from resnet_like.results import write_without_replacing

EVALUATION_PARAMETERS = "eval_params.yaml"
PARAMETER_FILES = ("params.yaml", EVALUATION_PARAMETERS, "params.original.yaml")


class TrainerLog(Log):
    def open(self) -> DLLogger:
        """Writes the parameters, and returns the logger. Only the first launch of a run truncates the log file."""
        params, flags = self.params, self.params.recorded_flags
        shown = {**flags, **{old: flags[new] for old, new in ALIASES.items()}}
        shown["mparams"] = json.loads(json.dumps(params.model_config))
        self._dump(shown)
        path = as_path(params.log_filename) if params.log_filename else None
        logger = DLLogger(path, append=bool(params.stored_variables) or not runs_training_steps(params))
        logger.log("PARAMETER", shown)
        return logger

    def begin(self, earlier_rows: Callable[[], Sequence[Mapping[str, Any]]]) -> None:
        self._logger = self.open()
        self._rows = earlier_rows
        self._seconds: list[float] = []
        self._rates: list[float] = []
        self._newest_evaluation: Mapping[str, Any] = {}

    def step(self, step: int, loss: float, seconds: float) -> None:
        params, count = self.params, self.params.grad_accum_steps
        self._seconds.append(seconds)
        if step * count % params.log_steps >= count:
            return
        elapsed, updates = sum(self._seconds), len(self._seconds)
        self._seconds.clear()
        if params.time_history:
            self._rates.append(updates * params.batch_size / elapsed)
            span = ((step - updates) * count, step * count)
            record = {"TimeHistory": f"{elapsed:.2f}", "examples/second": self._rates[-1], "steps": span}
            self._logger.log("PARAMETER", record)

    def row(self, row: Mapping[str, Any]) -> None:
        if row["split"] == "eval":
            self._newest_evaluation = row  # Unlike its copy in metrics.jsonl, this row carries the timings.

    def end(self) -> None:
        params, last = self.params, {row["split"]: row for row in self._rows()}
        rates = self._rates[max(1, len(self._rates) // 10) :] or self._rates
        rate = statistics.fmean(rates) if rates else 0
        training = self._named("training", last["train"], "train_") if "train" in last else {}
        training["avg_exp_per_second_training"] = rate
        training["avg_exp_per_second_training_per_GPU"] = rate / params.replica_count
        evaluates = params.mode == "train_and_eval" and not params.skip_eval
        passes = passes_in(self._newest_evaluation or last.get("eval", {})) if evaluates else []
        self._summarize(self._logger, training, passes)

    def evaluation(self, row: Mapping[str, Any]) -> None:
        self._summarize(self.open(), {}, passes_in(row))

    def _summarize(self, logger: DLLogger, training: Mapping[str, float], passes: Sequence[PassResult]) -> None:
        if not passes:
            logger.log((), {"comment": "eval not performed", **training})
        for weights, results, timing in passes:
            comment = f"eval using {'EMA' if weights == EMA else 'original'} weights"
            logger.log((), {"comment": comment, **training, **self._named("eval", results), **timing})

    def _named(self, stage: str, values: Mapping[str, float], prefix: str = "") -> dict[str, float]:
        """Returns the loss and the accuracies of `--metrics` under the names in NVIDIA's log."""
        named = {f"{stage}_loss": values[f"{prefix}loss"]}
        if set(self.params.metrics) - {"top_5"}:
            named[f"{stage}_accuracy_top_1"] = values[f"{prefix}accuracy"]
        if "top_5" in self.params.metrics:
            # NVIDIA's line has this figure even for five classes or fewer, where the rows leave it out.
            named[f"{stage}_accuracy_top_5"] = values.get(f"{prefix}accuracy_top_5", 1.0)
        return named

    def _dump(self, flags: Mapping[str, Any]) -> None:
        """Writes the flags as YAML, without losing the file of NVIDIA's trainer or of an earlier evaluation."""
        import yaml

        params = self.params
        folder = as_path(params.log_dir or params.model_dir or "")
        if not (params.log_dir or folder.is_dir()):  # A prediction from --predict_ckpt has no run folder.
            return
        training, reading, original = (folder / name for name in PARAMETER_FILES)
        try:
            if (
                runs_training_steps(params)
                and training.is_file()
                and b"\nsave_checkpoints_secs:" not in training.read_bytes()
            ):
                write_file(original, training.read_bytes())  # NVIDIA's file is the only record of the run's start.
            if runs_training_steps(params):
                write_file(training, yaml.safe_dump(dict(flags)))
            else:
                write_without_replacing(reading, yaml.safe_dump(dict(flags)))
        except OSError as error:
            warn(f"The parameters are not written to {folder}: {error.strerror}.")
