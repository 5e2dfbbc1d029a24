"""The value that a launch returns to a caller in Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    """The outcome of a launch, as `train` returns it.

    All fields keep their defaults after a dry run, and on the ranks other than 0.
    """

    step: int = 0
    """The global step at which the launch ended."""
    checkpoint: str | None = None
    """The prefix of the checkpoint of the final step, or None if that step has no checkpoint."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """The metrics from the evaluation of the final step, or the figures of a benchmark."""
    exports: tuple[str, ...] = ()
    """The folders of the SavedModels that the launch wrote."""
