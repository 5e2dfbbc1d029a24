"""Writes large files, or sets of files, under temporary names and renames them once all are complete."""

import contextlib
import secrets
from collections.abc import Callable, Iterator

from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.storage import files


@contextlib.contextmanager
def staged_files(*, sole_writer: bool = False) -> Iterator[Callable[[AnyPath], AnyPath]]:
    """Yields a function that maps a file's final path to the temporary path at which to write the file.

    When the block ends, every file is flushed to disk, and then all are renamed in the order in which they were staged.
    If the block raises, the temporary files are deleted and the final paths are untouched. A temporary file is a hidden
    sibling of its final path, and missing folders are created. For content that fits in memory, use `write_file`.

    Example:
        ```python
        with staged_files() as stage:
            for path, examples in shards.items():
                write_records(str(stage(path)), examples)
        ```

    Args:
        sole_writer: Whether this is the only process that writes these files. If so, the temporary names are the same
            each time, so a second attempt overwrites what a killed one left behind. By default the names are unique,
            and of several concurrent writers the last to finish wins.

    Raises:
        OSError: A folder cannot be created, or a file cannot be flushed or renamed.
    """
    suffix = "" if sole_writer else f".{secrets.token_hex(8)}"
    staged: dict[AnyPath, AnyPath] = {}

    def stage(path: AnyPath) -> AnyPath:
        files.make_folder(path.parent)
        return staged.setdefault(path, path.parent / f"{files.UNFINISHED}{path.name}{suffix}")

    try:
        yield stage
        for temporary in staged.values():
            files.flush(temporary)
        for path, temporary in staged.items():
            files.move(temporary, path)
    except BaseException:
        for temporary in staged.values():
            with contextlib.suppress(OSError):  # The error that is being raised names the real cause.
                temporary.unlink()
        raise
