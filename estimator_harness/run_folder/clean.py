"""`--clean`: deletes a run's own files and nothing else."""

import contextlib
from pathlib import Path

from estimator_harness.errors import UsageError
from estimator_harness.run_folder import checkpoints, files, hparams, keeper, metrics
from estimator_harness.run_folder.events import EVAL_FOLDER, GRAPH_FILE

_SUBFOLDERS = (keeper.BEST, keeper.PERIODICAL, EVAL_FOLDER)
_NAMES = (hparams.FILE_NAME, metrics.FILE_NAME, checkpoints.STATE_FILE, keeper.RANKING_FILE, GRAPH_FILE)


def own_files(model_dir: Path) -> list[Path]:
    # A linked subfolder may be another run's.
    folders = [model_dir / name for name in _SUBFOLDERS if not (model_dir / name).is_symlink()]
    return [path for folder in (*folders, model_dir) for path in folder.glob("*") if path.is_file() and _is_own(path)]


def _is_own(path: Path) -> bool:
    return (
        path.name in _NAMES
        or path.name.startswith(("events.out.tfevents.", files.UNFINISHED))
        or checkpoints.CHECKPOINT_FILE.fullmatch(path.name) is not None
    )


def check_is_run_or_empty(model_dir: Path) -> None:
    has_files_but_no_checkpoint = any(model_dir.glob("*")) and not checkpoints.in_folder(model_dir)
    if has_files_but_no_checkpoint and not hparams.describes_a_run(hparams.read(model_dir)):
        raise UsageError(
            f"--clean: {model_dir} is not a run folder, as it has neither a checkpoint nor a run's "
            f"{hparams.FILE_NAME}. Check --model_dir, or leave --clean out."
        )


def delete_run(model_dir: Path) -> None:
    # The record goes last, so that a half-deleted folder is still known as a run.
    for path in sorted(own_files(model_dir), key=lambda path: path.name == hparams.FILE_NAME):
        path.unlink()
    for name in _SUBFOLDERS:
        with contextlib.suppress(OSError):  # It is absent, or holds a file of the user's.
            (model_dir / name).rmdir()
