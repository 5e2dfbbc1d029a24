"""What `verify` tells each of its launches, and what they tell back."""

import json
from pathlib import Path
from typing import NamedTuple


class ProbeRequest(NamedTuple):
    workload: str
    words: list[str]
    steps: int
    model_dir: str
    log_file: str
    is_killed: bool = False


class ProbeLog(NamedTuple):
    random_ops: list[str]
    batches: dict[int, str]
    """A digest for each step."""

    @classmethod
    def read(cls, path: Path) -> "ProbeLog":
        entries = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
        random_ops = [name for entry in entries for name in entry.get("random_ops", ())]
        return cls(random_ops, {entry["step"]: entry["batch"] for entry in entries if "step" in entry})
