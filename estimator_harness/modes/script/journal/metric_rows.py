"""Writes a script's rows of `metrics.jsonl`."""

from collections.abc import Mapping
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import metrics
from estimator_harness.run_folder.storage import json_lines


def add_training_row(folder: AnyPath, step: int, loss: Any) -> None:
    metrics.append(folder, {"step": step, "split": "train", "loss": float(loss.mean())})


def add_evaluation_row(folder: AnyPath, result: Mapping[str, Any], name: str | None) -> None:
    """Adds the metrics of an evaluation that are single numbers."""
    import numpy as np  # Not before the script's first line, which may set the variables that NumPy reads.

    keys = {"step": int(result["global_step"]), "split": "eval", **({"eval_name": name} if name else {})}
    values = {key: np.asarray(value) for key, value in result.items() if key not in ("global_step", *keys)}
    numbers = {key: value.item() for key, value in values.items() if value.size == 1 and value.dtype.kind in "fiu"}
    metrics.append(folder, {**keys, **numbers})


def size_of_rows(folder: AnyPath) -> int:
    path = folder / metrics.FILE_NAME
    return path.stat().st_size if path.is_file() else 0


def drop_rows_from(folder: AnyPath, size: int) -> None:
    """Drops the rows that were added after the file had `size` bytes, since a relaunch is about to add them again."""
    if size_of_rows(folder) > size:
        json_lines.truncate(folder / metrics.FILE_NAME, size)
