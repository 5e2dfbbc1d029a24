"""Moves an old run to `previous/<time>/` when a new run starts in its folder. The result is a run folder too."""

import datetime
import itertools
from collections.abc import Sequence

from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import clean, layout
from estimator_harness.run_folder.storage import files


def set_aside(model_dir: AnyPath, checkpoint_dir: AnyPath, further_files: Sequence[AnyPath]) -> list[AnyPath]:
    """Moves the run's files and `further_files` to `previous/<time>/`, and returns the folders that received them.

    A checkpoint folder outside `model_dir` gets a `previous/` of its own, so that no file crosses file systems.
    """
    name = _free_name(model_dir, checkpoint_dir)
    new_model_dir = model_dir / layout.PREVIOUS / name

    def destination_of(path: AnyPath) -> tuple[AnyPath, AnyPath] | None:
        for root in (model_dir, checkpoint_dir):
            if (folder := layout.inside(path.parent, root)) is not None:
                return root / layout.PREVIOUS / name, root / layout.PREVIOUS / name / folder / path.name
        return None

    # The old run's checkpoints may lie elsewhere, and the ones that lie here may be another run's.
    old_folder, old_owner = layout.checkpoint_folder_of(model_dir), layout.run_that_owns(checkpoint_dir)
    is_marked = old_folder is not None and layout.run_that_owns(old_folder).resolve() == model_dir.resolve()
    places = {
        path: place
        for path in clean.run_files(model_dir, checkpoint_dir, further_files)
        if (place := destination_of(path))
    }
    for path, (_, target) in places.items():
        files.make_folder(target.parent)
        files.move(path, target)
    clean.remove_empty_subfolders(model_dir, checkpoint_dir, further_files)

    if moved := places.get(checkpoint_dir / layout.MARK_FILE):
        is_ours = old_owner.resolve() == model_dir.resolve()
        if old_owner.resolve() != checkpoint_dir.resolve():
            layout.mark(moved[1].parent, new_model_dir if is_ours else old_owner)
    if old_folder and is_marked and old_folder.resolve() not in (checkpoint_dir.resolve(), model_dir.resolve()):
        layout.mark(old_folder, new_model_dir)
    return list(dict.fromkeys(root for root, _ in places.values()))


def _free_name(*folders: AnyPath) -> str:
    now = datetime.datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    names = itertools.chain([now], (f"{now}_{number}" for number in itertools.count(2)))
    return next(name for name in names if not any((folder / layout.PREVIOUS / name).exists() for folder in folders))
