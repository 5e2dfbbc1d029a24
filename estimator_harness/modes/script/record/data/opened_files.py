"""Notes the files that a script opens, through Python or through `tf.io.gfile`."""

import functools
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.modes.script.record.callers import is_on_behalf_of_the_script
from estimator_harness.run_folder.history_events import FilesUsed

_NO_DATA = re.compile(
    r"^/(proc|sys|etc|dev(?!/shm/)|usr/(lib\w*|share/(fonts|zoneinfo|locale)))/|/(site|dist)-packages/|/lib/python3[^/]*/"
    r"|/\.(config|git)/|/\.cache/(matplotlib|fontconfig|estimator-harness)/|\.(py[ci]?|so|lock)$"
    r"|/(checkpoint|keras\.json|saved_model\.pb|graph\.pbtxt|events\.out\.[^/]*|model\.ckpt[^/]*)$"
)
_MOST_NOTED_WRITES = 64


@dataclass
class OpenedFiles:
    """The local files that this process's script has opened, by absolute path."""

    began: float = field(default_factory=time.time)
    read: dict[str, None] = field(default_factory=dict)
    """The files that were read outside the running input, in their order."""
    wrote: dict[str, None] = field(default_factory=dict)
    rewrote: dict[str, None] = field(default_factory=dict)
    """The files that were written after they had been read."""
    streamed: set[str] = field(default_factory=set)
    on_streamed: Callable[[str], None] | None = None
    """Gets each file that another thread than the main one reads, once an input has been built."""
    on_written: Callable[[FilesUsed], None] | None = None

    def is_made_here(self, path: str) -> bool:
        """Returns whether the file was last written while this process ran."""
        try:
            return self.began <= os.stat(path).st_mtime <= time.time() + 1  # noqa: PTH116
        except OSError:
            return False

    def note(self, path: str, *, is_written: bool) -> None:
        if is_written:
            is_rewritten = path in self.read or path in self.streamed
            noted = self.rewrote if is_rewritten else self.wrote
            if path not in noted and len(noted) < _MOST_NOTED_WRITES:
                noted[path] = None
                if self.on_written:
                    self.on_written(FilesUsed(rewrote=[path]) if is_rewritten else FilesUsed(wrote=[path]))
        elif not self.on_streamed or threading.get_ident() == threading.main_thread().ident:
            self.read[path] = None
        elif path not in self.streamed:
            self.streamed.add(path)
            self.on_streamed(path)


opened = OpenedFiles()
_pid = os.getpid()


def watch() -> None:
    sys.addaudithook(_on_audit_event)
    after_import("tensorflow", _watch_gfile)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        _note(arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL)))


def _watch_gfile(tf: Any) -> None:
    file_class = tf.io.gfile.GFile.__mro__[1]
    initialize = file_class.__init__

    @functools.wraps(initialize)
    def noting(self: Any, name: Any, mode: Any, *arguments: Any, **named: Any) -> None:
        initialize(self, name, mode, *arguments, **named)
        _note(name, "r" not in mode)

    file_class.__init__ = noting


def _note(name: Any, is_written: bool) -> None:
    if not isinstance(name, str | bytes | os.PathLike) or os.getpid() != _pid:
        return
    text = os.fsdecode(name).removeprefix("file://")
    if "://" in text or _NO_DATA.search(text):
        return
    try:
        path = os.path.abspath(text)  # noqa: PTH100 - this runs at every `open`
    except OSError:  # The current folder has been deleted.
        return
    if not _NO_DATA.search(path) and is_on_behalf_of_the_script(0):
        opened.note(path, is_written=is_written)
