"""Keeps one copy of each version of the user's source files in `stored_code/`, named by its SHA-256."""

import hashlib
import os
import re
import stat
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.storage import files

FOLDER = "stored_code"
MAX_FILE_BYTES = 1_000_000
MAX_LAUNCH_BYTES = 20_000_000
READABLE_BY_ALL = 0o666
PRIVATE = 0o600

_DIGEST = re.compile(r"[0-9a-f]{64}")
FILE_NAMES = re.compile(rf"{re.escape(files.UNFINISHED)}.*|{_DIGEST.pattern}")
"""Matches the name of a stored copy, finished or not. Any other file in the folder is the user's."""


def add(model_dir: AnyPath, content: bytes, source: Path | None) -> None:
    """Stores `content`, so that nobody can read it who cannot read `source`. Without a source, it is private."""
    path = model_dir / FOLDER / hashlib.sha256(content).hexdigest()
    files.make_folder(path.parent)
    if not isinstance(path, Path):
        if not path.exists():
            files.write(path, content)
        return
    mode = _mode_for_copy(source, path.parent) if source else PRIVATE
    if not path.exists():
        files.write_with_mode(path, content, mode)
    elif (status := path.stat()).st_uid == os.geteuid() and (status.st_mode & 0o077 & ~mode or _differs(path, content)):
        files.write_with_mode(path, content, status.st_mode & mode)


def read(model_dir: AnyPath, digest: str) -> bytes:
    """Returns a stored copy. Raises `UsageError` if it is missing or unreadable, or does not match its digest."""
    if not _DIGEST.fullmatch(digest):
        raise UsageError(f"The history of {model_dir} names a stored file {digest!r}, which is not a SHA-256 digest.")
    path = model_dir / FOLDER / digest
    try:
        with path.open("rb") as file:
            content: bytes = file.read(MAX_LAUNCH_BYTES)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    if hashlib.sha256(content).hexdigest() != digest:
        raise UsageError(f"{path} is damaged: its content does not match its digest.")
    return content


def mode_of(model_dir: AnyPath, digest: str) -> int:
    """Returns the widest permissions for a file that repeats the content of a stored copy."""
    path = model_dir / FOLDER / digest
    return _mode_for_copy(path, None) if isinstance(path, Path) else READABLE_BY_ALL


def is_private(source: Path) -> bool:
    """Returns whether the file's permissions let only its owner read it."""
    return source.exists() and not source.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)


def _differs(path: Path, content: bytes) -> bool:
    return path.stat().st_size != len(content) or path.read_bytes() != content


def _mode_for_copy(source: Path, folder: Path | None) -> int:
    """Returns permissions for a copy in `folder` that let nobody read it who cannot read `source`.

    The folders above the source count too, except those that are also above the copy.
    """
    try:
        source = source.resolve()
        status = source.stat()
        shared = (folder.resolve(), *folder.resolve().parents) if folder else source.parents
        above = [parent.stat() for parent in source.parents if parent not in shared]
    except OSError:
        return PRIVATE
    group = folder.stat().st_gid if folder else os.getegid()

    def lets_the_group(status: os.stat_result, bit_for_others: int) -> bool:
        return bool(status.st_mode & (bit_for_others << 3 if status.st_gid == group else bit_for_others))

    for_group = lets_the_group(status, stat.S_IROTH) and all(lets_the_group(each, stat.S_IXOTH) for each in above)
    for_others = bool(status.st_mode & stat.S_IROTH) and all(each.st_mode & stat.S_IXOTH for each in above)
    return PRIVATE | stat.S_IRGRP * for_group | stat.S_IROTH * for_others
