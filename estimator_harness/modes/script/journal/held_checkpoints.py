"""Protects a folder's checkpoints from the script's own code while finished `train` calls are passed over.

That code runs again as if the later checkpoints did not exist yet. It may delete all but its best one so far, or point
the state file at an earlier one. The folder is put back as it was before the script reaches its last `train` call.
"""

import contextlib
import os
from pathlib import Path

from estimator_harness.base.paths import AnyPath, children
from estimator_harness.modes.script.journal.entries import Journal
from estimator_harness.run_folder.checkpoints import CHECKPOINT_FILE, STATE_FILE
from estimator_harness.run_folder.storage import files

_STATE = "held"
_PREFIX = "held-"


def hold(model_dir: AnyPath) -> None:
    """Makes hard links to the folder's checkpoints, and a copy of its state file. A folder at a URL gets neither."""
    journal, state = Journal(model_dir), model_dir / STATE_FILE
    if not (isinstance(model_dir, Path) and state.is_file()):
        return
    with contextlib.suppress(OSError):  # The file system may have no hard links.
        for path in model_dir.iterdir():
            if CHECKPOINT_FILE.fullmatch(path.name):
                os.link(path, str(journal.folder / f"{_PREFIX}{path.name}"))
        journal.write(_STATE, state.read_bytes())


def are_held(model_dir: AnyPath) -> bool:
    return (Journal(model_dir).folder / _STATE).is_file()


def put_back(model_dir: AnyPath) -> None:
    """Undoes what has been done to the held checkpoints, and lets go of them. The caller must hold the lock."""
    journal = Journal(model_dir)
    state = journal.read(_STATE)
    links = [path for path in children(journal.folder, f"{_PREFIX}*") if isinstance(path, Path)]
    for link in sorted(links, key=lambda path: path.suffix == ".index"):
        if state is not None:
            link.replace(str(model_dir / link.name.removeprefix(_PREFIX)))
        link.unlink(missing_ok=True)  # Renaming a link onto another link to the same file leaves both.
    if state is not None:
        files.write(model_dir / STATE_FILE, state)
        (journal.folder / _STATE).unlink()
