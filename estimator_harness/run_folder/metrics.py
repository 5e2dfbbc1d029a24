"""`metrics.jsonl`: one row a line, with `step`, `split` and the metrics by name."""

import json
import os
from pathlib import Path
from typing import Any

from estimator_harness.errors import UsageError
from estimator_harness.run_folder import files

FILE_NAME = "metrics.jsonl"

Row = dict[str, Any]


def read(model_dir: Path) -> list[Row]:
    """A last line that a kill cut short is left out."""
    path = model_dir / FILE_NAME
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if isinstance(row, dict) and isinstance(row.get("step"), int) and "split" in row:
            rows.append(row)
        elif line.strip() and line.endswith(b"\n"):
            raise UsageError(f"{path}, line {number}, is not a row of metrics. Repair or delete that line.")
    return rows


def evaluations(model_dir: Path) -> dict[int, Row]:
    return {row["step"]: row for row in read(model_dir) if row["split"] == "eval"}


def scalars(row: Row) -> dict[str, float]:
    """The metrics of a row that are single numbers."""
    return {name: value for name, value in row.items() if name != "step" and isinstance(value, int | float)}


def append(model_dir: Path, row: Row) -> None:
    path = model_dir / FILE_NAME
    if _ends_mid_line(path):
        _rewrite(model_dir, read(model_dir))
    with path.open("a", encoding="utf-8") as file:
        file.write(files.to_json(row) + "\n")
        file.flush()
        os.fsync(file.fileno())


def drop_rows_after(model_dir: Path, step: int) -> None:
    """Forgets the steps that a killed launch trained and never saved."""
    _rewrite(model_dir, [row for row in read(model_dir) if row["step"] <= step])


def _rewrite(model_dir: Path, rows: list[Row]) -> None:
    files.write_text(model_dir / FILE_NAME, "".join(files.to_json(row) + "\n" for row in rows))


def _ends_mid_line(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"
