"""Names the keys of a row of metrics, so that a workload's metric never replaces a value of the harness."""

from collections.abc import Mapping
from typing import Any

PLACE_KEYS = ("step", "split")
"""The keys that identify a row, and are never metrics."""

_PREFIX = "metric/"


def with_metrics(own: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the harness's `own` values and the workload's `metrics`, with a prefix on any name that clashes.

    >>> with_metrics({"step": 5, "loss": 0.5}, {"step": 0.1, "accuracy": 0.9})
    {'step': 5, 'loss': 0.5, 'metric/step': 0.1, 'accuracy': 0.9}
    """
    row = dict(own)
    for name, value in metrics.items():
        key = name
        while key in row:
            key = _PREFIX + key
        row[key] = value
    return row


def key_of_goal(metric: str) -> str:
    """Returns the key under which an evaluation's row holds the metric that a goal names."""
    return _PREFIX + metric if metric in PLACE_KEYS else metric
