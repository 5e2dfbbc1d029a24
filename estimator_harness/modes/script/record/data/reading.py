"""Fingerprints all that one Estimator call reads."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from estimator_harness.modes.script.record.data import digests, opened_files
from estimator_harness.modes.script.record.data.graph_files import files_of

TRAIN = "train"
EVALUATION = "evaluation"
FILES = "files"
"""The files that the graph reads."""
OPENED = "opened"
"""The files that the script had opened by the time of the call."""
ORDER = "order"
ARRAYS = "arrays"
_WARM_START = "warm start"


@dataclass(frozen=True)
class Reading:
    """The data of one call."""

    role: str
    call: int | None
    fingerprints: Mapping[str, Any] = field(default_factory=dict)
    """The digests by part, which are missing if the data could not be read."""
    summary: Mapping[str, str] = field(default_factory=dict)
    """One line for each part of the data, which is the same wherever the data lies."""
    paths: Collection[str] = ()
    """The files that the graph reads."""
    made_here: Collection[str] = ()
    """The graph's files that this process has written."""
    caveat: str | None = None
    """A clause that names the data which is not compared in full."""


def reading_of(graph: Any, input_fn: Any, *, role: str, call: int | None, run_folders: Collection[str]) -> Reading:
    """Returns the call's data. Of the files in the run folders, only those that the graph reads count."""
    opened = opened_files.opened
    named = files_of(graph.as_graph_def(), run_folders)
    paths = dict.fromkeys(named.paths)
    # A script that trains in its current folder keeps its data there too.
    in_runs = tuple(f"{folder}/" for folder in run_folders if not Path.cwd().is_relative_to(folder))
    by_script = [path for path in list(opened.read) if not path.startswith(in_runs) and path not in opened.rewrote]
    by_script = [path for path in by_script if os.access(path, os.R_OK)]  # An attempt to open is noted too.
    fingerprints: dict[str, Any] = {FILES: digests.digests_of(paths), OPENED: digests.digests_of(by_script)}
    ranks = {path: rank for rank, path in enumerate(sorted(paths))}
    fingerprints[ORDER] = digests.short_digest(
        [digests.content_of(fingerprints[FILES].get(path, "")) or ranks[path] for path in paths]
    )
    fingerprints[ARRAYS] = _digest_of_arrays(input_fn)

    parts = {
        f"{role} files": _line(fingerprints[FILES]),
        f"{role} arrays": fingerprints[ARRAYS],
        "opened files": _line(fingerprints[OPENED]) if role == TRAIN else None,
        _WARM_START: _line(digests.digests_of(named.checkpoints)) if role == TRAIN else None,
    }
    caveat = None
    if named.has_remote_files or (named.has_readers and not fingerprints[FILES]):
        caveat = "the files that the input reads have no fingerprint, and are taken on trust"
    elif any(digests.is_of_samples(each) for part in (FILES, OPENED) for each in fingerprints[part].values()):
        caveat = "the largest data is compared by its sizes, its times and samples"
    made_here = [name for name in fingerprints[FILES] if opened.is_made_here(name)]
    return Reading(role, call, fingerprints, {k: v for k, v in parts.items() if v}, paths, made_here, caveat)


def _line(by_name: Mapping[str, str]) -> str | None:
    contents = sorted(map(digests.content_of, by_name.values()))
    return f"sha256 {digests.short_digest(contents)}" if contents else None


def _digest_of_arrays(input_fn: Any) -> str | None:
    from estimator_harness.engine.core.python_state.tracking import data_digest

    found = sorted(data_digest({"input_fn": input_fn}).values())
    return f"sha256 {digests.short_digest(found)}" if found else None
