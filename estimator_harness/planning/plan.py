"""What a launch will do."""

import enum
import functools
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from estimator_harness.api.schedule import Schedule
from estimator_harness.api.sources import Data, IndexedSource, Source
from estimator_harness.api.workload import WarmStart, Workload
from estimator_harness.base.lazy import takes
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.strict_json import plain
from estimator_harness.options.secrets import redact, without_secrets
from estimator_harness.options.settings import Settings
from estimator_harness.planning.changes import (
    Change,
    allowed_names,
    is_within,
    of_flags,
    of_params,
    of_the_data,
    per_global_batch,
)
from estimator_harness.planning.invocation import Invocation
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch


class Mode(enum.Enum):
    TRAIN = enum.auto()
    EVALUATE = enum.auto()
    EXPORT = enum.auto()
    BENCHMARK = enum.auto()
    OWN = enum.auto()
    """One of the workload's `modes`."""
    STANDALONE = enum.auto()


@dataclass(frozen=True, kw_only=True)
class Plan:
    invocation: Invocation
    asked: Settings
    """What the workload's `data` was given."""
    settings: Settings
    """With the values found in the data and on the machine filled in."""
    data: Data
    mode: Mode
    mode_flag: str
    """The flag that chose the mode; empty for training."""
    model_dir: AnyPath
    checkpoint_dir: AnyPath
    """It also holds the events."""
    start: Checkpoint | None
    """The checkpoint to resume, evaluate or export."""
    record: Launch | None = None
    """The launch that made `start`."""
    latest: Launch | None = None
    """The last launch that trained in a run which this one continues. The kept flags are its flags."""
    reason_to_start_afresh: str = ""
    """Why the folder's run is not continued, if the resume flag has left that to the planner."""
    changes: Sequence[Change] = ()
    """Against `record`."""
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    damaged: Mapping[Checkpoint, str] = field(default_factory=dict)
    """The checkpoints newer than `start`, each with what is wrong with it."""
    replaces_step_0: bool = False
    """The folder holds only initial weights, which were made under other flags."""
    imported: Mapping[str, Any] | None = None
    """The content of `start`, if it comes from the workload's importer and is not yet a file."""
    warm_start: WarmStart | None = None
    warm_values: Mapping[str, Any] | None = None
    """The content of its checkpoint, if that comes from its importer."""
    schedule: Schedule = field(default_factory=lambda: Schedule(total_steps=0))
    evaluation_owed: bool = False
    """The last launch saved `start` and ended before it had evaluated it."""
    threshold_reached: bool = False
    halted: bool = False
    """One of the workload's hooks ended the run at `start`."""
    warmup_steps: int = 0

    @functools.cached_property
    def workload(self) -> Workload:
        return replace(self.invocation.workload, **self.invocation.workload.variant(self.asked))

    @property
    def starts_over(self) -> bool:
        return self.mode is Mode.TRAIN and self.workload.starts_over(self.settings)

    @functools.cached_property
    def recorded_flags(self) -> dict[str, Any]:
        """`settings` as JSON values, without secrets."""
        return self.invocation.shown(self.settings)

    @property
    def replaced_choices(self) -> dict[str, Any]:
        """Returns what the user asked for, and where, for each flag whose value the data or the machine replaced."""
        asked = self.asked
        names = [name for name in asked if asked.was_given(name) and not self.settings.was_given(name)]
        values = self.invocation.shown(asked)
        return {n: {"value": values[n], "origin": without_secrets(str(asked.origin_of(n)))} for n in names}

    @functools.cached_property
    def recorded_params(self) -> dict[str, Any]:
        recorded: dict[str, Any] = _without_objects(self.data.params)
        return recorded

    @property
    def checkpoint(self) -> Checkpoint:
        """`start`, where the planner has made sure that there is one."""
        assert self.start is not None
        return self.start

    @property
    def first_step(self) -> int:
        return self.start.step if self.start else 0

    @property
    def steps(self) -> range:
        """The values of the global step from which a training step remains to be made."""
        is_over = self.threshold_reached or self.halted
        return range(self.first_step, self.first_step if is_over else self.schedule.total_steps)

    @property
    def evaluations(self) -> list[int]:
        """The steps that remain to be evaluated."""
        ahead = sorted(
            step for step in {*self.schedule.eval_steps, self.schedule.total_steps} if step - 1 in self.steps
        )
        return [self.first_step] * self.evaluation_owed + ahead if self.can_evaluate else []

    def changes_since(self, record: Launch) -> list[Change]:
        found = of_flags(record, self.recorded_flags, self.settings, self.invocation.flag_set)
        found = per_global_batch(found, record, self.settings, self.invocation.flag_set, self.data)
        found += of_params(record, self.recorded_params, self.data.fixed_params)
        return [*found, *of_the_data(record, self.fingerprints)]

    def refused_changes(self) -> list[Change]:
        """Returns the fixed changes that neither this launch nor the last one that trained was allowed to make."""
        allowed = allowed_names(self.settings, self.invocation.flag_set, self.data)
        if not (record := self.record or self.latest):
            return []
        new = {change.flag for change in self.changes_since(self.latest or record)}
        fixed = (change for change in self.changes_since(record) if change.kind == "fixed")
        return [change for change in fixed if change.flag in new and not is_within(change.flag, allowed)]

    def yields_global_batches(self, source: Source | None) -> bool:
        """Whether it is an `input_fn` whose batches are to be cut up among the replicas."""
        if source is None or isinstance(source, IndexedSource) or takes(source, "shard"):
            return False
        spec = self.invocation.flag_set.specs.get(self.data.batch_size_flag)
        return not (spec and spec.per_replica)

    @property
    def steps_to_keep(self) -> range:
        """Those ahead whose checkpoints are never pruned."""
        if not (every := self.schedule.keeps_every):
            return range(0)
        return range((self.first_step // every + 1) * every, self.schedule.total_steps + 1, every)

    def saves_at(self, step: int) -> bool:
        """Apart from the saves that the clock or a signal asks for."""
        every = self.settings.save_checkpoints_steps
        return self.schedule.evaluates_at(step) or (step % every == 0 if every else step in self.schedule.save_steps)

    @property
    def can_evaluate(self) -> bool:
        return self.schedule.evaluates and (self.data.validation is not None or self.workload.evaluator is not None)


def _without_objects(value: Any) -> Any:
    """An object is only named by its type, since its text may hold an address or a secret."""
    if isinstance(value, Mapping):
        return redact({str(name): _without_objects(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return list(map(_without_objects, value))
    is_plain = value is None or isinstance(value, str | numbers.Real | enum.Enum | os.PathLike)
    return plain(value) if is_plain else f"<{type(value).__name__}>"
