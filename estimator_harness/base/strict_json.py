"""Writes any value as standard JSON, without `NaN` or `Infinity` literals, and reads JSON objects back."""

import enum
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.text_files import read_json


def to_json(value: Any, **layout: Any) -> str:
    """Returns `value` as standard JSON. The keyword arguments, such as `indent`, go to `json.dumps`.

    >>> to_json({"loss": math.nan, "sizes": (1, 2.5), "tags": {"b", "a"}})
    '{"loss": "nan", "sizes": [1, 2.5], "tags": ["a", "b"]}'
    """
    return json.dumps(plain(value), allow_nan=False, **layout)


def plain(value: Any) -> Any:
    """Converts `value` to JSON's types, giving what would be read back after writing it to a file."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return plain(value.tolist())
    return str(value)


def read_object(path: AnyPath) -> dict[str, Any]:
    """Returns the JSON object in a file, or an empty dictionary if the file does not exist."""
    try:
        content = read_json(path)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error}. Repair it, or move it away.") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} does not hold a JSON object. Repair it, or move it away.")
    return content
