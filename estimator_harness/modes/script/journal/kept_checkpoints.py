"""Keeps the checkpoints that a script reads between its calls, so that it finds them again when it is relaunched.

They are hard links, so they take space only once training has deleted the originals.
"""

import contextlib
import glob
import os
from pathlib import Path

from estimator_harness.base.paths import AnyPath, children
from estimator_harness.modes.script.journal.entries import Journal

MAX_BYTES = 2 * 2**30
_LENT = "lent"


class KeptCheckpoints:
    """The kept checkpoints of one run folder. A folder at a URL, or without hard links, keeps none."""

    def __init__(self, model_dir: AnyPath) -> None:
        self._model_dir = model_dir
        self._journal = Journal(model_dir)

    def keep(self, name: str) -> None:
        """Keeps a checkpoint, and gives up the oldest kept ones while all together are over the limit."""
        if (self._journal.folder / f"kept-{name}.index").exists():
            return
        with contextlib.suppress(OSError):
            for path in _files_of(self._model_dir, name):
                os.link(path, str(self._journal.folder / f"kept-{path.name}"))
        indexes = sorted(self._local("kept-*.index"), key=lambda path: path.stat().st_mtime_ns)
        while len(indexes) > 1 and sum(path.stat().st_size for path in self._local("kept-*")) > MAX_BYTES:
            self.release(indexes.pop(0).stem.removeprefix("kept-"))

    def release(self, name: str) -> None:
        for path in reversed(_files_of(self._journal.folder, f"kept-{name}")):
            path.unlink()

    def has(self, name: str) -> bool:
        return (self._journal.folder / f"kept-{name}.index").exists()

    def lend(self, name: str | None) -> None:
        """Puts a kept checkpoint that has been deleted back into the run folder, in place of the last one lent."""
        if lent := self._journal.read(_LENT):
            if lent == name and (self._model_dir / f"{name}.index").exists():
                return
            for path in reversed(_files_of(self._model_dir, lent)):
                path.unlink()
            (self._journal.folder / _LENT).unlink()
        if name and self.has(name) and not (self._model_dir / f"{name}.index").exists():
            self._journal.write(_LENT, name)
            for path in _files_of(self._journal.folder, f"kept-{name}"):
                with contextlib.suppress(OSError):
                    os.link(path, str(self._model_dir / path.name.removeprefix("kept-")))

    def files(self) -> list[Path]:
        return self._local("kept-*")

    def _local(self, pattern: str) -> list[Path]:
        return [path for path in children(self._journal.folder, pattern) if isinstance(path, Path)]


def _files_of(folder: AnyPath, name: str) -> list[Path]:
    """Returns a local checkpoint's files, with its index last."""
    if not isinstance(folder, Path) or "/" in name:
        return []
    found = (path for suffix in ("data-*", "meta", "index") for path in folder.glob(f"{glob.escape(name)}.{suffix}"))
    return list(found)
