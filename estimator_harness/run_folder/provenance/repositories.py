"""Describes the state of the git repositories that hold a launch's code."""

import functools
import hashlib
import subprocess
from pathlib import Path
from typing import Any

_HARNESS = Path(__file__).parents[2]
_GIT_SECONDS = 10


def describe_repositories(workload_file: str | None) -> dict[str, Any]:
    """Returns the commit of the workload's, the harness's and the current folder's repository, or None for each."""
    source = Path(workload_file).resolve() if workload_file and Path(workload_file).is_file() else None
    folders = {"workload": source.parent if source else None, "harness": _HARNESS, "cwd": Path.cwd()}
    state_of = functools.cache(_state)
    states: dict[str, Any] = {}
    for name, folder in folders.items():
        # An installed package may lie within a repository that is not its own.
        root = _git(folder, "rev-parse", "--show-toplevel") if folder and "site-packages" not in folder.parts else None
        states[name] = state_of(Path(root.decode(errors="surrogateescape").rstrip("\n"))) if root else None
    return states


def _state(root: Path) -> dict[str, Any] | None:
    if not (commit := _git(root, "rev-parse", "HEAD")):
        return None
    edits = _git(root, "diff", "HEAD", "--no-ext-diff", "--no-textconv", "--no-color", "--")
    state: dict[str, Any] = {"commit": commit.decode().strip(), "dirty": None if edits is None else bool(edits)}
    # Only a digest of the diff is recorded, because an edit may hold a secret.
    return {**state, "diff_sha256": hashlib.sha256(edits).hexdigest()} if edits else state


def _git(folder: Path, *words: str) -> bytes | None:
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout
