"""Reads and writes `metrics.jsonl`. Each line is one row, with `step`, `split` and the metrics by name."""

import itertools
from collections.abc import Mapping
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.storage import json_lines
from estimator_harness.run_folder.storage.json_lines import Line

FILE_NAME = "metrics.jsonl"

Row = dict[str, Any]


class Evaluation(Row):
    """An evaluation's row. `summary` holds the metrics that are serialized summaries, which only TensorBoard shows."""

    def __init__(self, row: Mapping[str, Any], summary: bytes) -> None:
        super().__init__(row)
        self.summary = summary


def read(model_dir: AnyPath) -> list[Row]:
    return [line.content for line in _lines_since(model_dir, 0)]


def evaluation_at(model_dir: AnyPath, step: int) -> Row | None:
    rows = (line.content for line in _lines_since(model_dir, step))
    return next((row for row in rows if (row["split"], row["step"]) == ("eval", step)), None)


def scalars(row: Row) -> dict[str, float]:
    """Returns the metrics of a row that are single numbers."""
    return {name: value for name, value in row.items() if name != "step" and isinstance(value, int | float)}


def append(model_dir: AnyPath, row: Row) -> None:
    json_lines.append(model_dir / FILE_NAME, row)


def drop_rows_after(model_dir: AnyPath, step: int) -> bool:
    """Removes the rows after `step`, which a killed launch never saved. Returns whether there were any."""
    tail = list(itertools.dropwhile(lambda line: line.content["step"] <= step, _lines_since(model_dir, step)))
    if tail:
        json_lines.truncate(model_dir / FILE_NAME, tail[0].offset)
    # After those rows, --eval_only may have added one for an earlier checkpoint, which must stay.
    for line in tail:
        if line.content["step"] <= step:
            append(model_dir, line.content)
    return bool(tail)


def _lines_since(model_dir: AnyPath, step: int) -> list[Line]:
    """Returns the end of the file, with every row of `step` and later. The steps of training rows only rise."""
    lines = json_lines.backwards(model_dir / FILE_NAME, {"step": int, "split": str})
    tail = itertools.takewhile(lambda line: line.content["split"] != "train" or line.content["step"] >= step, lines)
    return list(tail)[::-1]
