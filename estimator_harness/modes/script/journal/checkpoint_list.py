"""Reads and writes the `checkpoint` state file of a script's folder, and repairs what a kill or a move has left.

Unlike a workload, a script goes by the state file, as TensorFlow does. Its checkpoints may have any name, and its user
may have edited the file in order to go back to an earlier one.
"""

import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath, as_path, children
from estimator_harness.run_folder import checkpoints, history, resume_points
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history_events import SetAside
from estimator_harness.run_folder.storage import files
from estimator_harness.tf1.patches import estimator_running as private


class CheckpointList(NamedTuple):
    """The content of a state file. A checkpoint in the folder has its bare name, and any other has its path."""

    latest: str | None = None
    names: tuple[str, ...] = ()

    def as_state(self, folder: str) -> Any:
        """Returns what `tf.train.get_checkpoint_state` would for these checkpoints, with paths within `folder`."""
        if not self.latest:
            return None
        return private.CheckpointState(
            model_checkpoint_path=path_in(folder, self.latest),
            all_model_checkpoint_paths=[path_in(folder, name) for name in self.names],
        )

    def latest_path(self, folder: str) -> str | None:
        return self.latest and path_in(folder, self.latest)

    def without(self, names: set[str]) -> "CheckpointList":
        kept = tuple(name for name in self.names if name not in names)
        return CheckpointList(next(reversed(kept), None) if self.latest in names else self.latest, kept)


def path_in(folder: str, name: str) -> str:
    return name if "://" in name else os.path.join(folder, name)  # noqa: PTH118


def read_list(folder: AnyPath) -> CheckpointList:
    """Returns the folder's checkpoints.

    A state file with absolute paths names the old place of a folder that was moved or copied, so a checkpoint in the
    folder itself is preferred. If the file is damaged or names a missing checkpoint, the checkpoints' files count.
    """
    listed = _as_listed(folder)
    if listed.latest and _exists(folder, listed.latest):
        return listed
    if not (folder / checkpoints.STATE_FILE).exists() and not (folder / history.FILE_NAME).exists():
        return CheckpointList()
    names = tuple(checkpoint.name for checkpoint in checkpoints.in_folder(folder))
    return CheckpointList(next(reversed(names), None), names)


def write_list(folder: AnyPath, listed: CheckpointList) -> None:
    if listed.latest:
        files.write(folder / checkpoints.STATE_FILE, str(listed.as_state("")))
    else:
        (folder / checkpoints.STATE_FILE).unlink(missing_ok=True)


def step_of(folder: AnyPath, listed: CheckpointList) -> int:
    """Returns the global step in the latest checkpoint, or 0 if there is none.

    If the checkpoint does not tell, the number in its name counts. An object-based one, as `model_to_estimator` writes,
    has the step under another key.
    """
    import tensorflow as tf

    from estimator_harness.engine.core.integrity import open_checkpoint

    if not listed.latest:
        return 0
    try:
        return int(open_checkpoint(as_path(path_in(str(folder), listed.latest))).get_tensor("global_step"))
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError):
        number = listed.latest.rpartition("-")[2]
        return int(number) if number.isdecimal() else 0


def complete_save(folder: AnyPath, point: dict[str, Any]) -> None:
    """Lists the checkpoint of a resume point once its files are in place, and deletes those that it displaces."""
    write_list(folder, CheckpointList(*point["listed_after"]))
    for name in point["displaced"]:
        step = checkpoints.step_of(folder / name)
        if step is not None and (old := Checkpoint(folder, step)).index.exists():
            old.delete()


def repair(folder: AnyPath) -> list[SetAside]:
    """Finishes an interrupted save, and sets damaged checkpoints aside. The caller must hold the folder's lock."""
    from estimator_harness.engine.core.integrity import find_damaged

    if not folder.is_dir():
        return []
    checkpoints.remove_leftovers(folder)
    for path in children(folder / resume_points.FOLDER, f"{files.UNFINISHED}*"):
        path.unlink(missing_ok=True)
    for path in children(folder, f"{files.UNFINISHED}model.ckpt-*_temp"):  # A sharded saver writes its parts there.
        if isinstance(path, Path):
            shutil.rmtree(path)
    newest = checkpoints.newest(folder)
    point = resume_points.read(folder, newest.step) if newest else None
    if newest and point:
        listed = _as_listed(folder)
        was_edited = time_of(folder / checkpoints.STATE_FILE) > time_of(newest.index)
        if listed == point.get("listed_after") or (listed == point.get("listed_before") and not was_edited):
            complete_save(folder, point)
    damaged = find_damaged(folder)
    if damaged and not set(checkpoints.in_folder(folder)).difference(damaged):
        newest, reason = next(iter(damaged.items()))
        raise UsageError(
            f"No checkpoint in {folder} is intact ({newest.name}: {reason}). "
            "Restore one from a copy, or move them away to train from the start."
        )
    destination = f"{checkpoints.DAMAGED_FOLDER}/launch-{len(history.read(folder)) + 1}"
    for checkpoint in damaged:
        checkpoint.move_to(folder / destination)
    if (listed := read_list(folder)).latest and listed != _as_listed(folder):
        write_list(folder, listed)
    return [SetAside(checkpoint=each.name, reason=reason, moved_to=destination) for each, reason in damaged.items()]


def time_of(path: AnyPath) -> float:
    """Returns when a file was last written, or 0 if there is none."""
    return path.stat().st_mtime_ns / 1e9 if path.is_file() else 0.0


def _as_listed(folder: AnyPath) -> CheckpointList:
    from google.protobuf import text_format

    path = folder / checkpoints.STATE_FILE
    try:
        state = text_format.Merge(path.read_bytes() if path.is_file() else b"", private.CheckpointState())
    except (text_format.ParseError, UnicodeError, FileNotFoundError):
        return CheckpointList()

    def local(path: str) -> str:
        name = path.rpartition("/")[2]
        return name if name != path and _exists(folder, name) else path

    return CheckpointList(
        local(state.model_checkpoint_path) or None, tuple(map(local, state.all_model_checkpoint_paths))
    )


def _exists(folder: AnyPath, name: str) -> bool:
    prefix = path_in(str(folder), name)
    # A checkpoint in the format before TensorFlow 0.12 is one file, or several shards that a pattern names.
    return as_path(f"{prefix}.index").is_file() or as_path(prefix).is_file() or "?????" in name
