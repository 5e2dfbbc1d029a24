"""Whether a launch goes on in its DLLL file."""

import re
from collections.abc import Mapping
from typing import Any

from estimator_harness import AnyPath, trains

_RESULT = re.compile(rb'"step": (?!"PARAMETER")[^{]*\{"(?!throughput_)')
"""A record of losses or scores."""


def continues_log(flags: Mapping[str, Any], path: AnyPath | None) -> bool:
    """A new run begins its log anew, and a benchmark replaces an earlier one's. Nothing else empties a file."""
    if flags["resume_training"] or not (path and path.is_file()):
        return True
    if flags["benchmark"]:
        return _RESULT.search(path.read_bytes()) is not None
    return not trains(flags)
