"""What a workload tells the harness. The harness decides when things happen, the workload what is computed."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

from estimator_harness.api.log import Log
from estimator_harness.api.rows import key_of_goal
from estimator_harness.api.schedule import Schedule
from estimator_harness.api.sources import Data
from estimator_harness.base.paths import AnyPath
from estimator_harness.options.common import Checkpoints, Hardware, Reporting, Run
from estimator_harness.options.declare import Flags
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.settings import AttributeDict, Settings, implied_by
from estimator_harness.options.values import as_assignment


class Params(AttributeDict):
    """The `params` of a `model_fn`, with key and attribute access. Besides the flags and `Data.facts` it holds:

    random_key: This step's seed for stateless random ops, an int64 tensor of shape [2]. Each replica has its own.
    example_keys: One such seed for each example, of shape [batch, 2], and the same with any number of replicas.
    shard: The `Shard` of the global batch that this replica computes.
    replica_count: The ranks, or the mirrored devices, that share each training step.
    wrap_optimizer: `(optimizer, loss_scale=None)` to the optimizer that `train_op` must use.
    mean_over_replicas: From a tensor of this replica's batch to its mean over the global batch.
    stored_variables: The names in the checkpoint that the launch starts from.
    recorded_flags: The flags as `hparams.json` has them, without secrets.

    Outside a `model_fn` there are only `shard`, `replica_count`, `stored_variables` and `recorded_flags`. A job also
    gets `step`, that of its weights, `session_config`, `trained_on`, the `Data.details` in the record of the
    checkpoint that the launch starts from, and `validation_batches(size, shard=None)`, which yields an indexed
    validation source as NumPy batches. `Data.params` joins last, and `batch_size` is the global batch unless
    something else says so.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> "Params":
        """A graph's tensors cannot be copied."""
        shared = ("random_key", "example_keys", "mean_over_replicas")
        return Params({name: self[name] if name in shared else copy.deepcopy(self[name], memo) for name in self})


Predict = Callable[[Any], Any]
"""From a batch of features, as NumPy arrays, to the `model_fn`'s predictions."""

Job = Callable[[Predict, Params], None]

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""`map` over the ranks. Results must be numbers, text, arrays, or lists and dicts of them. Only rank 0 returns."""


@dataclass(frozen=True)
class Goal:
    """The evaluation metric that ranks checkpoints."""

    metric: str
    maximize: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", key_of_goal(self.metric))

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
    importer: Callable[[AnyPath], Mapping[str, Any] | None] | None = None
    """Asked when `path` means no `model.ckpt-<step>`: a foreign checkpoint's arrays by our names."""


@dataclass(frozen=True)
class Export:
    """One SavedModel, written to `<export_dir>/<folder>/<unix time>/`."""

    serving_input_receiver_fn: Callable[[], Any]
    folder: str = ""
    afterwards: Callable[[Path, Params], None] | None = None
    """Gets the SavedModel's folder and a job's `params`, to check or describe the result."""
    timestamped: bool = True
    """If false, the SavedModel is `<export_dir>/<folder>/` itself, and replaces an earlier one."""


@dataclass(frozen=True)
class CheckpointFolder:
    """Where checkpoints and events go, if not to `model_dir` itself."""

    names: Sequence[str]
    """Subfolders of `model_dir`: the first that holds a checkpoint, and else the first."""
    flag: str | None = None
    """One that names any folder instead."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """Import TensorFlow only inside `model_fn`, `load` and `exports`, and `--help` answers at once."""

    name: str
    summary: str = ""
    flags: Sequence[type[Flags] | FlagValues] = ()
    """A script's absl `FLAGS` may stand among them. It then holds the values in force, from `data` on."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Other defaults for the common flags."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Further names of flags: alias to long name."""
    abbreviated: Collection[str] = ()
    """Names that may be cut short while they stay unambiguous among each other, as under argparse."""
    implied: Callable[[Settings], Mapping[str, Mapping[str, Any]]] | None = None
    """By flag, the values of other flags that it stands for. One that the user gave stays as it is."""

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
    exports: Callable[..., Sequence[Export]] | None = None
    """It gets `(settings, data)`, and may take `results`: the row of the checkpoint's evaluation, if there is one."""
    evaluator: Callable[..., Mapping[str, float]] | None = None
    """Computes the metrics in place of the `model_fn`'s, where they need more than one batch at a time.

    It gets `(predict, params)` on rank 0. If it also takes `spread`, a `Spread`, all ranks share its work.
    """
    modes: Mapping[str, Job] = field(default_factory=dict)
    """By flag name: what to do with the newest checkpoint, instead of training, when that flag is set."""
    timed_modes: Collection[str] = ()
    """The `modes` that `--benchmark` may join. Their jobs then time themselves."""
    standalone: Callable[[Settings], Job | None] | None = None
    """A job that these flags ask for and that needs no checkpoint. It replaces the mode, and gets fresh weights."""
    takes_any_size: bool = False
    """The `model_fn` predicts without knowing the sizes between batch and channels, so one graph serves them all."""
    importer: Callable[[Settings, AnyPath], Mapping[str, Any] | None] | None = None
    """Asked when the checkpoint folder has none of ours: a foreign one's arrays by our names, with `global_step`."""
    flags_of_checkpoint: Callable[..., Mapping[str, Any]] | None = None
    """For a checkpoint without a record: from its shapes by name to the flags that they tell. May take `settings`."""
    reads_from: Callable[[Settings], str | None] = lambda settings: None
    """A folder or a prefix, whose checkpoint a launch that does not train reads in place of the run's newest."""
    variant: Callable[[Settings], Mapping[str, Any]] = lambda settings: {}
    """Another `goal` or `evaluator`, by field name, where the flags ask for one."""
    log: Callable[[Params], Log] = Log

    checkpoint_folder: CheckpointFolder | None = None
    resume_flag: str | None = None
    """Names a boolean flag that says whether training continues the folder's run or moves it to `previous/<time>/`.

    If the flag is off by default and not given, an unfinished run with the same fixed flags and data is continued.
    The workload's settings then hold true for it.
    """
    own_files: Callable[[Settings, AnyPath], Iterable[AnyPath]] = lambda settings, checkpoint_dir: ()
    """Further files of a run, which go with it when it is moved or deleted. A folder goes only once it is empty."""

    def flag_set(self) -> FlagSet:
        """The common flags and the workload's own, in the order of `--help`."""
        groups: list[type[Flags] | FlagValues] = [Run, *self.flags, Checkpoints, Hardware, Reporting]
        return FlagSet(groups, self.defaults, self.aliases, self.abbreviated)

    def with_implied(self, settings: Settings) -> Settings:
        for cause, values in (self.implied(settings) if self.implied else {}).items():
            unset = {name: value for name, value in values.items() if not settings.was_given(name)}
            settings = settings.with_findings(unset, implied_by(as_assignment(cause, settings[cause])))
        return settings

    def starts_over(self, settings: Settings) -> bool:
        """Whether a launch that trains with a plan's settings puts the folder's run away, and begins another."""
        return bool(settings.clean or (self.resume_flag and not settings[self.resume_flag]))

    def asked_warm_start(self, settings: Settings) -> WarmStart | None:
        return self.warm_start(settings) if self.warm_start else None

    def standalone_job(self, settings: Settings) -> Job | None:
        return self.standalone(settings) if self.standalone else None

    def flag_instead_of_training(self, settings: Settings) -> str | None:
        """One that is set, as typed, and keeps the launch from training into `model_dir`."""
        names = ("eval_only", "export_only", "benchmark", "dry_run", *self.modes)
        settings = self.with_implied(settings)
        return next((settings.cause_of(name) for name in names if settings[name]), None)


@dataclass(frozen=True, kw_only=True)
class Command:
    """A side program such as `prepare images`."""

    summary: str
    flags: Sequence[type[Flags]]
    run: Callable[[Settings], None]
    operands: str = ""
    """How `--help` shows the words that belong to no flag. If set, they are accepted, as `settings.operands`."""
