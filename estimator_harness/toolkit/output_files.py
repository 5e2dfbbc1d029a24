"""Writes what a user asked for, with one message if that cannot be done."""

import os
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.files import write as write_file


def check_output_folder(folder: AnyPath, flag: str) -> None:
    if isinstance(folder, Path):
        existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            problem = "read-only" if existing.is_dir() else "not a folder"
            raise UsageError(
                f"{flag}: nothing can be written to {folder}, as {existing} is {problem}. Name another place."
            )


def write_output(path: AnyPath, content: bytes) -> None:
    try:
        write_file(path, content)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Mend that, and run the command again.") from None
