"""Links a run's two folders: `model_dir` for its records, and the folder for its checkpoints and events.

The two may be the same folder. Otherwise each names the other, and they count as one run only if both agree, because
folders get copied, moved and reused.
"""

import os
from pathlib import Path

from estimator_harness.base.paths import AnyPath, as_path, children
from estimator_harness.run_folder import checkpoint_copies, history, history_events, hparams
from estimator_harness.run_folder.storage import files

MARK_FILE = ".run"
"""The file in a separate checkpoint folder that holds the path from that folder to `model_dir`."""
PREVIOUS = "previous"


def inside(folder: AnyPath, model_dir: AnyPath) -> str | None:
    """Returns the relative path from `model_dir` down to `folder`, or None if `folder` lies outside it."""
    whole, start = f"{folder.resolve()}/", f"{model_dir.resolve()}/"
    return whole.removeprefix(start).rstrip("/") if whole.startswith(start) else None


def as_recorded(checkpoint_dir: AnyPath, model_dir: AnyPath) -> str:
    """Returns the checkpoint folder as the history stores it: relative if within `model_dir`, else absolute."""
    relative = inside(checkpoint_dir, model_dir)
    return str(checkpoint_dir.resolve()) if relative is None else relative


def mark(checkpoint_dir: AnyPath, model_dir: AnyPath) -> None:
    """Records in a separate checkpoint folder that it belongs to the run in `model_dir`."""
    if checkpoint_dir.resolve() != model_dir.resolve() and _marked_run(checkpoint_dir) != model_dir.resolve():
        path = str(model_dir.resolve())
        if isinstance(model_dir, Path) and isinstance(checkpoint_dir, Path):
            path = os.path.relpath(path, checkpoint_dir.resolve())
        files.write(checkpoint_dir / MARK_FILE, os.fsencode(path) + b"\n")


def checkpoint_folder_of(model_dir: AnyPath) -> AnyPath | None:
    """Returns the checkpoint folder that the run's history names, or None if no launch has trained."""
    launches = (launch for launch in reversed(history.read(model_dir)) if launch.mode == history_events.TRAIN)
    if (latest := next(launches, None)) is None:
        return None
    if not (recorded := latest.start.checkpoint_dir):
        return model_dir
    # A run that was moved to previous/ may have left its checkpoints where they were, or beside that place.
    starts = [model_dir, model_dir.parent.parent] if model_dir.parent.name == PREVIOUS else [model_dir]
    homes = [_joined(start, recorded) for start in starts]
    candidates = [*homes, *(moved for home in homes for moved in children(home / PREVIOUS))]
    return next((folder for folder in candidates if _marked_run(folder) == model_dir.resolve()), homes[0])


def run_that_owns(folder: AnyPath) -> AnyPath:
    """Returns the `model_dir` of the run whose checkpoints are in `folder`, which may be `folder` itself."""
    if (
        folder.resolve().name in (checkpoint_copies.BEST, checkpoint_copies.PERIODICAL)
        and not (folder / hparams.FILE_NAME).exists()
    ):
        folder = folder.resolve().parent
    if (run := _marked_run(folder)) and (named := checkpoint_folder_of(run)) and named.resolve() == folder.resolve():
        return run
    return folder


def _marked_run(folder: AnyPath) -> AnyPath | None:
    if not (folder / MARK_FILE).is_file():
        return None
    return _joined(folder.resolve(), os.fsdecode((folder / MARK_FILE).read_bytes()).removesuffix("\n")).resolve()


def _joined(start: AnyPath, path: str) -> AnyPath:
    return as_path(path) if path.startswith("/") or "://" in path else start / path
