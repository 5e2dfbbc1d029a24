"""Implements `--clean`, which deletes a run's own files and nothing else. `contents.py` lists those files."""

import contextlib
from collections.abc import Iterable, Sequence

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import checkpoints, contents, hparams, layout, lock
from estimator_harness.run_folder.contents import Root


def own_files(checkpoint_dir: AnyPath) -> list[AnyPath]:
    """Returns the checkpoints, event files and other files that the harness has written in a checkpoint folder."""
    return contents.files_in(checkpoint_dir, Root.CHECKPOINT_DIR)


def run_files(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> list[AnyPath]:
    """Returns all files of a run in the order in which to delete or move them. `further` holds the workload's own."""
    candidates = [*own_files(checkpoint_dir), *further, *contents.files_in(model_dir, Root.MODEL_DIR)]
    return [path for path in dict.fromkeys(candidates) if path.is_file()]


def check_is_run_or_empty(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> None:
    """Raises `UsageError` if `--clean` would delete another run's checkpoints, or if `model_dir` holds no run."""
    if (owner := layout.run_that_owns(checkpoint_dir)).resolve() not in (model_dir.resolve(), checkpoint_dir.resolve()):
        raise UsageError(
            f"--clean would delete the checkpoints in {checkpoint_dir}, which belong to another run, in {owner}. "
            "Name another checkpoint folder, or leave --clean out."
        )
    # In a workload's own subfolder, checkpoints under any name count, as another trainer may have written them.
    has_checkpoint = checkpoints.in_folder(checkpoint_dir) or (
        checkpoint_dir != model_dir and layout.inside(checkpoint_dir, model_dir) and any(checkpoint_dir.glob("*.index"))
    )
    has_checkpoint = has_checkpoint or any(path.name.endswith(".index") and path.is_file() for path in further)
    if (model_dir / lock.FILE_NAME).exists() or has_checkpoint or not any(model_dir.glob("*")):
        return
    if not hparams.describes_a_run(hparams.read(model_dir)):
        raise UsageError(
            f"--clean: {model_dir} is not a run folder, as it has neither a checkpoint nor a run's "
            f"{hparams.FILE_NAME}. Check --model_dir, or leave --clean out."
        )


def delete_run(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Sequence[AnyPath]) -> None:
    """Deletes the run's files, and `further`, which holds the workload's own files and folders."""
    for path in run_files(model_dir, checkpoint_dir, further):
        # An output that the user has directed outside the run's folders is kept.
        if any(layout.inside(path.parent, folder) is not None for folder in (model_dir, checkpoint_dir)):
            path.unlink(missing_ok=True)
    remove_empty_subfolders(model_dir, checkpoint_dir, further)


def remove_empty_subfolders(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> None:
    innermost_first = sorted((path for path in further if path.is_dir()), key=str, reverse=True)
    for folder in (*contents.subfolders(model_dir, checkpoint_dir), *innermost_first):
        with contextlib.suppress(OSError):  # The folder is absent, or holds one of the user's files.
            folder.rmdir()
