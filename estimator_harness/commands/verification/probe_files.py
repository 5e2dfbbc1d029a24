"""Defines the two files through which `verify` talks to each of its launches."""

import json
from pathlib import Path
from typing import NamedTuple


class ProbeRequest(NamedTuple):
    """What `verify` asks one launch to do."""

    workload: str
    words: list[str]
    steps: int
    model_dir: str
    log_file: str
    """The file to which the launch appends the entries of its `ProbeLog`."""
    is_killed: bool = False
    """Whether the launch kills itself in the step after its halfway checkpoint."""


class ProbeLog(NamedTuple):
    """What one launch reports back to `verify`."""

    batches: dict[int, str]
    """The digest of each step's batch."""

    @classmethod
    def read(cls, path: Path) -> "ProbeLog":
        entries = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        return cls({entry["step"]: entry["batch"] for entry in entries})
