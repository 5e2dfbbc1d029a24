"""Checks and writes the output files that a user asked for, and reports failures as usage errors."""

import os
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.storage.files import write as write_file


def check_output_folder(folder: AnyPath, flag: str) -> None:
    """Checks that a local folder is writable or can be created, without creating it. A URL is not checked.

    Args:
        folder: The folder that will be written to.
        flag: The flag that names the folder, such as `--output_dir`, for the error message.

    Raises:
        UsageError: The folder, or its nearest existing parent, is read-only or is not a folder.
    """
    if isinstance(folder, Path):
        existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            problem = "read-only" if existing.is_dir() else "not a folder"
            raise UsageError(
                f"{flag}: nothing can be written to {folder}, as {existing} is {problem}. Name another place."
            )


def write_output(path: AnyPath, content: bytes) -> None:
    """Writes a file atomically like `write_file`, but raises `UsageError` instead of `OSError` on failure."""
    try:
        write_file(path, content)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Fix that, and run the command again.") from None
