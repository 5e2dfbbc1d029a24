"""What a launch will do."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from estimator_harness.inputs.sources import Data
from estimator_harness.options.settings import Settings
from estimator_harness.planning.schedule import Schedule
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.workload import WarmStart, Workload


class Mode(enum.Enum):
    TRAIN = enum.auto()
    EVALUATE = enum.auto()
    EXPORT = enum.auto()
    BENCHMARK = enum.auto()
    OWN = enum.auto()
    """One of the workload's `modes`."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    workload: Workload
    settings: Settings
    """With the seed and the values found in the data filled in."""
    data: Data
    mode: Mode
    mode_flag: str
    """The flag that chose the mode; empty for training."""
    model_dir: Path
    start: Checkpoint | None
    """The checkpoint to resume, evaluate or export."""
    imported: Mapping[str, Any] | None = None
    """The content of `start`, if it comes from the workload's importer and is not yet a file."""
    warm_start: WarmStart | None = None
    schedule: Schedule = field(default_factory=lambda: Schedule(total_steps=0))
    evaluation_owed: bool = False
    """The last launch saved `start` and ended before it had evaluated it."""
    threshold_reached: bool = False
    warmup_steps: int = 0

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
        return range(self.first_step, self.first_step if self.threshold_reached else self.schedule.total_steps)

    @property
    def can_evaluate(self) -> bool:
        return self.data.validation is not None or self.workload.evaluator is not None
