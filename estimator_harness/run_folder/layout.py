"""A run's two folders: `model_dir` for its records, and the one for checkpoints and events, which may be the same.

Each names the other, and only if both agree do they count as one run. Folders get copied, moved and used again.
"""

import os
from pathlib import Path

from estimator_harness.base.paths import AnyPath, as_path, children
from estimator_harness.run_folder import checkpoint_copies, files, history, history_events, hparams

MARK_FILE = ".run"
"""In a checkpoint folder of its own: the path from there to `model_dir`."""
PREVIOUS = "previous"


def inside(folder: AnyPath, model_dir: AnyPath) -> str | None:
    """The path from `model_dir` down to `folder`, if there is one."""
    whole, start = f"{folder.resolve()}/", f"{model_dir.resolve()}/"
    return whole.removeprefix(start).rstrip("/") if whole.startswith(start) else None


def as_recorded(checkpoint_dir: AnyPath, model_dir: AnyPath) -> str:
    relative = inside(checkpoint_dir, model_dir)
    return str(checkpoint_dir.resolve()) if relative is None else relative


def mark(checkpoint_dir: AnyPath, model_dir: AnyPath) -> None:
    if checkpoint_dir.resolve() != model_dir.resolve() and _marked_run(checkpoint_dir) != model_dir.resolve():
        path = str(model_dir.resolve())
        if isinstance(model_dir, Path) and isinstance(checkpoint_dir, Path):
            path = os.path.relpath(path, checkpoint_dir.resolve())
        files.write(checkpoint_dir / MARK_FILE, os.fsencode(path) + b"\n")


def checkpoint_folder_of(model_dir: AnyPath) -> AnyPath | None:
    """By the run's history."""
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
    """The `model_dir` that describes the checkpoints in `folder`; `folder` itself if no other does."""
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
