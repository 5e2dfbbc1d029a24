"""What a workload tells the harness. The harness decides when things happen, the workload what is computed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from estimator_harness.inputs.sources import Data
from estimator_harness.options.common import Checkpoints, Hardware, Reporting, Run
from estimator_harness.options.declare import Flags
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.settings import AttributeAccess, Settings
from estimator_harness.planning.schedule import Schedule


class Params(AttributeAccess, dict[str, Any]):
    """The `params` of a `model_fn`, with key and attribute access. Besides the flags and `Data.facts` it holds:

    random_key: This step's seed for stateless random ops, an int64 tensor of shape [2].
    shard: The `Shard` of the global batch that this process computes.
    wrap_optimizer: `(optimizer, loss_scale=None)` to the optimizer that `train_op` must use.

    Outside a `model_fn` there is no `random_key` and no `wrap_optimizer`.
    """


Predict = Callable[[Any], Any]
"""From a batch of features, as NumPy arrays, to the `model_fn`'s predictions."""


@dataclass(frozen=True)
class Goal:
    """The evaluation metric that ranks checkpoints."""

    metric: str
    maximize: bool = True

    def score(self, value: float) -> float:
        """Higher is better, and NaN is worst."""
        if math.isnan(value):
            return -math.inf
        return value if self.maximize else -value

    def reached(self, results: Mapping[str, Any], threshold: float | None) -> bool:
        return threshold is not None and self.score(float(results[self.metric])) >= self.score(threshold)


@dataclass(frozen=True)
class WarmStart:
    """Weights for step 0, from a checkpoint prefix or the newest checkpoint in a folder."""

    path: str
    loads: Callable[[str], bool]
    """Chooses variables by name. Each chosen one must be in the checkpoint, with the same shape."""
    flag: str
    """The flag that error messages blame for `path`."""


@dataclass(frozen=True)
class Export:
    """One SavedModel, written to `<export_dir>/<folder>/<unix time>/`."""

    serving_input_receiver_fn: Callable[[], Any]
    folder: str = ""
    afterwards: Callable[[Path, Any], None] | None = None
    """Gets the SavedModel's folder and the session config, to check or describe the result."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Import TensorFlow only inside `model_fn`, `load` and `exports`, and `--help` answers at once."""

    name: str
    summary: str = ""
    flags: Sequence[type[Flags]] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Other defaults for the common flags."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Further names of flags: alias to long name."""

    model_fn: Callable[..., Any]
    check: Callable[[Settings], object] | None = None
    """Quick checks that raise `UsageError`. They run before NumPy is loaded to seed it for `data`."""
    data: Callable[[Settings], Data]
    """Finds and checks the data. It raises `UsageError` for bad input, and writes nothing to `model_dir`."""
    schedule: Callable[[Settings, Data], Schedule]
    """Called only to train or to benchmark."""
    goal: Goal = Goal("loss", maximize=False)

    training_only: Callable[[str], bool] = lambda name: True
    """The variables of a checkpoint that evaluation and export may leave unread. Any other is an error."""
    warm_start: Callable[[Settings], WarmStart | None] | None = None
    exports: Callable[[Settings, Data], Sequence[Export]] | None = None
    evaluator: Callable[[Predict, Params], Mapping[str, float]] | None = None
    """Computes the metrics in place of the `model_fn`'s, where they need more than one batch at a time."""
    modes: Mapping[str, Callable[[Predict, Params], None]] = field(default_factory=dict)
    """By flag name: what to do with the newest checkpoint, instead of training, when that flag is set."""
    importer: Callable[[Settings], Mapping[str, Any] | None] | None = None
    """Asked when `model_dir` has no checkpoint: a foreign one's arrays by our names, `global_step` among them."""
    log: Callable[[Settings, Mapping[str, Any]], None] | None = None
    """Gets each new row of `metrics.jsonl`, to print it in the workload's own format."""

    def flag_set(self) -> FlagSet:
        """The common flags and the workload's own, in the order of `--help`."""
        return FlagSet((Run, *self.flags, Checkpoints, Hardware, Reporting), self.defaults, self.aliases)

    def asked_warm_start(self, settings: Settings) -> WarmStart | None:
        return self.warm_start(settings) if self.warm_start else None

    def flag_instead_of_training(self, settings: Settings) -> str | None:
        """One that is set and keeps the launch from training into `model_dir`."""
        names = ("eval_only", "export_only", "benchmark", "dry_run", *self.modes)
        return next((name for name in names if settings[name]), None)


@dataclass(frozen=True, kw_only=True)
class Command:
    """A side program such as `prepare images`."""

    summary: str
    flags: Sequence[type[Flags]]
    run: Callable[[Settings], None]
    operands: str = ""
    """How `--help` shows the words that belong to no flag. If set, they are accepted, as `settings.operands`."""
