"""Caches what was computed from a set of files, until one of the files changes."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from estimator_harness import AnyPath, BadFiles, cached_for_files


def cached_json(paths: Sequence[AnyPath], purpose: str, compute: Callable[[], Any]) -> Any:
    """Returns `compute()` as JSON values, or the result that is cached for these files and this purpose."""
    try:
        return json.loads(cached_for_files(list(map(str, paths)), purpose, lambda: json.dumps(compute()).encode()))
    except OSError as error:
        missing = [f"{path} does not exist" for path in paths if not path.exists()]
        raise BadFiles(*missing or [f"{paths[0]} cannot be read: {error.strerror}"]) from None
