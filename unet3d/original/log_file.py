"""Decides whether a launch appends to its DLLogger file or replaces the file."""

import re
from collections.abc import Mapping
from typing import Any

from estimator_harness import AnyPath, trains

_RESULT = re.compile(rb'"step": (?!"PARAMETER")[^{]*\{"(?!throughput_)')
"""Matches a log record that holds losses or scores."""


def continues_log(flags: Mapping[str, Any], path: AnyPath | None) -> bool:
    """Returns whether the launch appends to the log.

    Only two kinds of launch replace the file: a new training run, and a benchmark that finds no losses or scores in it.
    """
    if flags["resume_training"] or not (path and path.is_file()):
        return True
    if flags["benchmark"]:
        return _RESULT.search(path.read_bytes()) is not None
    return not trains(flags)
