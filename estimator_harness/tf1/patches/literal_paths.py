"""Makes TensorFlow read checkpoints whose path holds one of `[`, `*`, `?` and `\\`.

TensorFlow takes such a path for a glob pattern. It then finds no checkpoint, or finds and prunes those of a similar
folder. Its Python code can be given an escaped pattern. Its readers first match the prefix and then open it as it is
written, so no escape serves both, and they get symbolic links in a private temporary folder.
"""

import atexit
import contextlib
import functools
import glob
import hashlib
import inspect
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.import_hooks import after_import

_WILDCARD = re.compile(r"[\[*?\\]")
_CHECKPOINT_SUFFIX = re.compile(r"\.(index|meta|data-[\d?]+-of-[\d?]+)$")


@functools.cache
def take_checkpoint_paths_literally() -> None:
    after_import("tensorflow", _wrap_readers)


def readable_prefix(prefix: Any) -> Any:
    """Returns a prefix without wildcards for the same checkpoint, or `prefix` itself if it needs or has none."""
    if not (path := _local_path_with_wildcard(prefix)) or not (sources := _files_of(path)):
        return prefix
    name = hashlib.sha256(os.fsencode(Path(path).absolute())).hexdigest()
    try:
        folder = _folder_of_links()
        folder.mkdir(mode=0o700, exist_ok=True)  # The system may have cleared it during a long run.
        for suffix, source in sources.items():
            with contextlib.suppress(FileExistsError):
                (folder / f"{name}{suffix}").symlink_to(source.absolute())
    except OSError as error:
        raise UsageError(
            f"TensorFlow can read {path} only through a symbolic link, which cannot be made: {error}. "
            "Set TMPDIR to a local folder, or use a path without [, *, ? and \\."
        ) from None
    return str(folder / name)


def _escaped_pattern(pattern: Any) -> Any:
    """Escapes the longest start of a pattern that names a checkpoint or a folder as it is written."""
    if not (text := _local_path_with_wildcard(pattern)):
        return pattern
    literal = _CHECKPOINT_SUFFIX.sub("", text)
    if not _files_of(literal):
        folders = (text[: slash.start()] for slash in reversed(list(re.finditer("/", text))))
        literal = next(filter(os.path.isdir, folders), "")
    escaped = _WILDCARD.sub(r"\\\g<0>", literal)
    return pattern if escaped == literal else escaped + text.removeprefix(literal)


def _local_path_with_wildcard(value: Any) -> str | None:
    if not isinstance(value, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(value).removeprefix("file://")
    return path if "://" not in path and _WILDCARD.search(path) else None


def _files_of(prefix: str) -> dict[str, Path]:
    """Returns a checkpoint's files by their suffix."""
    found = {path.removeprefix(prefix): Path(path) for path in glob.glob(f"{glob.escape(prefix)}.*")}  # noqa: PTH207
    return {suffix: path for suffix, path in found.items() if _CHECKPOINT_SUFFIX.fullmatch(suffix)}


@functools.cache
def _folder_of_links() -> Path:
    parent = "/tmp" if _WILDCARD.search(tempfile.gettempdir()) else None
    folder = tempfile.mkdtemp(prefix="checkpoint-links-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _wrap_readers(tf: Any) -> None:
    from tensorflow.python.checkpoint.checkpoint import TrackableSaver
    from tensorflow.python.lib.io import file_io
    from tensorflow.python.training import checkpoint_utils
    from tensorflow.python.training.py_checkpoint_reader import CheckpointReader

    _convert_argument(file_io, "get_matching_files_v2", "pattern", _escaped_pattern)
    _convert_argument(tf.compat.v1.train.Saver, "restore", "save_path", readable_prefix)
    _convert_argument(TrackableSaver, "restore", "save_path", readable_prefix)
    _convert_argument(checkpoint_utils, "_set_checkpoint_initializer", "ckpt_file", readable_prefix)
    open_reader = CheckpointReader.__init__
    CheckpointReader.__init__ = lambda reader, prefix: open_reader(reader, readable_prefix(prefix))


def _convert_argument(owner: Any, name: str, parameter: str, convert: Callable[[Any], Any]) -> None:
    function = getattr(owner, name)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def converting(*arguments: Any, **named: Any) -> Any:
        bound = signature.bind(*arguments, **named)
        bound.arguments[parameter] = convert(bound.arguments[parameter])
        return function(*bound.args, **bound.kwargs)

    setattr(owner, name, converting)
