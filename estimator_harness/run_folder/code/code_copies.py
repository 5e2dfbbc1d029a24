"""Makes the stored copies of a launch's files: within the size limit, and without their secrets."""

import contextlib
import hashlib
import tokenize
from collections.abc import Sequence
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.code import code_store, recorded_code
from estimator_harness.run_folder.code.recorded_code import SourceFile
from estimator_harness.run_folder.code.source_masking import masked
from estimator_harness.run_folder.history import Launch


class CodeCopies:
    """Stores the source files of one launch, until their total size reaches the limit."""

    def __init__(self, model_dir: AnyPath, earlier: Sequence[Launch]) -> None:
        self._model_dir = model_dir
        self._versions = recorded_code.versions_in(earlier)
        self._room = code_store.MAX_LAUNCH_BYTES

    def add(self, file: SourceFile, content: bytes | None, path: Path | None) -> SourceFile:
        """Stores a masked copy in `stored_code/`, and returns `file` with the copy's digest or why it has none."""
        if content is None:
            return file
        if len(content) > self._room:
            return file._replace(left_out="the launch's files are over the size limit for all")
        if not isinstance(self._model_dir, Path) and path and code_store.is_private(path):
            return file._replace(left_out="only its owner may read it, and a URL keeps no permissions")
        try:
            copy = self._earlier_copy(file) or masked(content)
        except (SyntaxError, ValueError, RecursionError, tokenize.TokenError):
            return file._replace(left_out="it cannot be searched for secrets")
        self._room -= len(content)
        code_store.add(self._model_dir, copy, path)
        return file._replace(copy=hashlib.sha256(copy).hexdigest())

    def _earlier_copy(self, file: SourceFile) -> bytes | None:
        """Returns an earlier launch's copy of the file, which saves the slow search for secrets."""
        if (earlier := self._versions.get(file.sha256)) and earlier.copy:
            with contextlib.suppress(UsageError):  # A copy that is lost or damaged is made again.
                return code_store.read(self._model_dir, earlier.copy)
        return None
