"""`--clean`: deletes a run's own files and nothing else."""

import contextlib
from collections.abc import Iterable, Sequence

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import checkpoint_copies, checkpoints, files, history, hparams, layout, lock, metrics
from estimator_harness.run_folder.code import code_store
from estimator_harness.run_folder.events import EVAL_FOLDER, GRAPH_FILE, PREFIX

_SUBFOLDERS = (checkpoint_copies.BEST, checkpoint_copies.PERIODICAL, EVAL_FOLDER, checkpoints.DAMAGED_FOLDER)
_RECORDS = (history.FILE_NAME, hparams.FILE_NAME)
_RUN_FILES = (*_RECORDS, hparams.ORIGINAL_FILE_NAME, metrics.FILE_NAME)
_NAMES = (checkpoints.STATE_FILE, checkpoint_copies.RANKING_FILE, GRAPH_FILE, layout.MARK_FILE)


def own_files(checkpoint_dir: AnyPath) -> list[AnyPath]:
    folders = (*_own_subfolders(checkpoint_dir), checkpoint_dir)
    return [path for folder in folders for path in folder.glob("*") if _is_own(path.name) and path.is_file()]


def run_files(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> list[AnyPath]:
    """The records come last, so that whatever a kill leaves is still explained."""
    records = [model_dir / name for name in sorted(_RUN_FILES, key=lambda name: name in _RECORDS)]
    code = code_store.own_files(model_dir)
    candidates = [*own_files(checkpoint_dir), *further, *code, *records]
    return [path for path in dict.fromkeys(candidates) if path.is_file()]


def _own_subfolders(root: AnyPath) -> list[AnyPath]:
    folders = [*(root / checkpoints.DAMAGED_FOLDER).glob("launch-*"), *(root / name for name in _SUBFOLDERS)]
    # A linked subfolder may be another run's.
    return [path for path in folders if not (path.is_symlink() or (path.parent != root and path.parent.is_symlink()))]


def _is_own(name: str) -> bool:
    return (
        name in _NAMES
        or name.startswith((PREFIX, files.UNFINISHED))
        or checkpoints.CHECKPOINT_FILE.fullmatch(name) is not None
    )


def check_is_run_or_empty(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> None:
    if (owner := layout.run_that_owns(checkpoint_dir)).resolve() not in (model_dir.resolve(), checkpoint_dir.resolve()):
        raise UsageError(
            f"--clean would delete the checkpoints in {checkpoint_dir}, which belong to another run, in {owner}. "
            "Name another checkpoint folder, or leave --clean out."
        )
    # In a workload's own subfolder, the original trainer's checkpoints count too.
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
    for path in run_files(model_dir, checkpoint_dir, further):
        # A file that the user has sent elsewhere is not the folder's to delete.
        if any(layout.inside(path.parent, folder) is not None for folder in (model_dir, checkpoint_dir)):
            path.unlink(missing_ok=True)
    remove_empty_subfolders(model_dir, checkpoint_dir, further)


def remove_empty_subfolders(model_dir: AnyPath, checkpoint_dir: AnyPath, further: Iterable[AnyPath]) -> None:
    innermost_first = sorted((path for path in further if path.is_dir()), key=str, reverse=True)
    for folder in (*_own_subfolders(checkpoint_dir), model_dir / code_store.FOLDER, *innermost_first):
        with contextlib.suppress(OSError):  # It is absent, or holds a file of the user's.
            folder.rmdir()
