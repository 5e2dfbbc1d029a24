"""What a launch hands back to a caller from Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    """Empty after a dry run, and on the ranks other than 0."""

    step: int = 0
    checkpoint: str | None = None
    """The prefix of that step's checkpoint, if it has one."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """That step's evaluation, or a benchmark's figures."""
    exports: tuple[str, ...] = ()
    """The folders of the SavedModels that the launch wrote."""
