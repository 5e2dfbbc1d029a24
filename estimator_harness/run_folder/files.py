"""Writes that a crash cannot leave half done, and JSON that any reader accepts."""

import enum
import json
import math
import numbers
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_harness.errors import UsageError

UNFINISHED = ".unfinished-"
"""The prefix of a file that is not yet in its place."""


def unfinished(path: Path) -> Path:
    return path.with_name(UNFINISHED + path.name)


def commit(path: Path) -> None:
    """Moves `unfinished(path)` to `path` once its content is on the disk."""
    _flush(unfinished(path))
    unfinished(path).replace(path)
    _flush(path.parent)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished(path).write_text(text, encoding="utf-8")
    commit(path)


def copy(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, unfinished(path))
    commit(path)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        if not path.is_dir():  # Some network file systems cannot flush a folder.
            raise
    finally:
        os.close(descriptor)


def to_json(value: Any, **layout: Any) -> str:
    """
    >>> to_json({"loss": math.nan, "sizes": (1, 2.5), "path": Path("a")})
    '{"loss": "nan", "sizes": [1, 2.5], "path": "a"}'
    """
    return json.dumps(_plain(value), allow_nan=False, **layout)


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value)


def read_json_object(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read: {error}. Repair it, or move it away.") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} does not hold a JSON object. Repair it, or move it away.")
    return content
