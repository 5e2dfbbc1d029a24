"""The names of the files that the Assemble-ResNet trainer's profiler adds to a run folder."""

import re

from estimator_harness import AnyPath, Settings

TIMELINE = "timeline-{}.json"


def timeline_files(_settings: Settings, folder: AnyPath) -> list[AnyPath]:
    """Returns the profiler traces in a run folder, which are moved or deleted with the run."""
    found = folder.glob(TIMELINE.format("*"))
    return [path for path in found if re.fullmatch(TIMELINE.format(r"\d+"), path.name)]
