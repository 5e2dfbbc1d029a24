"""Remembers in the user's cache which run folders a command used, for scripts whose arguments do not name them."""

import contextlib
import hashlib
import json
import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_harness.toolkit.file_cache import cache_folder

_KEPT_COMMANDS = 1000


class LastLaunch(NamedTuple):
    """What is known of a command's latest launch."""

    folders: Sequence[str] = ()
    """The folders of the script's Estimators, in the order in which the script made them."""
    continues: bool | None = None
    """True if the script found an earlier run in a folder, False if it emptied one, and None if it did neither."""
    host: str = ""
    pid: int = 0

    def may_be_running(self) -> bool:
        return self.host != socket.gethostname() or (self.pid != os.getpid() and Path(f"/proc/{self.pid}").exists())


def key_of(script_words: Sequence[str]) -> str:
    """Returns the name under which the script and its arguments, run in the current folder, are remembered."""
    return hashlib.sha256(json.dumps([os.path.realpath("/proc/self/cwd"), *script_words]).encode()).hexdigest()[:32]


def read(key: str) -> LastLaunch:
    try:
        folders, continues, host, pid = json.loads(_path(key).read_bytes())
        return LastLaunch([str(folder) for folder in folders], continues, host, pid)
    except (OSError, ValueError, TypeError):
        return LastLaunch()


def write(key: str, folders: Sequence[str], continues: bool | None) -> None:
    """Stores this process as the command's latest launch. A lost entry costs one restart, so errors are ignored."""
    with contextlib.suppress(OSError):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        is_new = not path.exists()
        path.write_text(json.dumps(LastLaunch(folders, continues, socket.gethostname(), os.getpid())))
        if is_new and len(entries := list(path.parent.iterdir())) > _KEPT_COMMANDS:
            for entry in sorted(entries, key=os.path.getmtime)[: _KEPT_COMMANDS // 2]:
                entry.unlink()


def _path(key: str) -> Path:
    return cache_folder().absolute() / "scripts" / key
