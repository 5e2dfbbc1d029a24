"""`hparams.json`: the flags in force, flat, sorted and typed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.run_folder import files

FILE_NAME = "hparams.json"


def describes_a_run(record: Mapping[str, Any]) -> bool:
    """Other programs write an `hparams.json` too."""
    return "model_dir" in record


def read(model_dir: Path) -> dict[str, Any]:
    return files.read_json_object(model_dir / FILE_NAME)


def write(model_dir: Path, values: Mapping[str, Any]) -> None:
    files.write_text(model_dir / FILE_NAME, files.to_json(values, indent=2, sort_keys=True) + "\n")
