"""Indexes shards in other processes. Threads would not use more cores, as much of the work on a record is Python."""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

from estimator_harness import AnyPath
from resnet_like.data.index_cache import Index
from resnet_like.data.shards.records import index_shard

_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as helper; helper.serve()"
_SIZE_BYTES = 8


class Helpers(contextlib.ExitStack):
    """Gives each thread that asks a process of its own. The processes end with the block, or with this process."""

    def __init__(self) -> None:
        super().__init__()
        self._of_thread = threading.local()

    def index(self, path: AnyPath) -> Index:
        """Indexes a local shard. If the helper fails, the shard is read here, to raise the error that says why."""
        with contextlib.suppress(OSError):
            helper = self._helper()
            assert helper.stdin and helper.stdout
            helper.stdin.write(json.dumps(str(path)).encode() + b"\n")
            helper.stdin.flush()
            size = int.from_bytes(helper.stdout.read(_SIZE_BYTES), "big")
            if size and len(answer := helper.stdout.read(size)) == size:
                return Index.from_bytes(answer)
        return index_shard(path)

    def _helper(self) -> "subprocess.Popen[bytes]":
        if not hasattr(self._of_thread, "helper"):
            words, pipe = [sys.executable, "-I", "-c", _START, *sys.path], subprocess.PIPE
            self._of_thread.helper = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            self.callback(self._of_thread.helper.communicate)
            self.callback(self._of_thread.helper.kill)
        helper: subprocess.Popen[bytes] = self._of_thread.helper
        return helper


def serve() -> None:
    """Answers each path on the standard input with the size and the bytes of its index. A bad shard has none."""
    for line in sys.stdin:
        answer = b""
        with contextlib.suppress(Exception):
            answer = index_shard(Path(json.loads(line))).to_bytes()
        sys.stdout.buffer.write(len(answer).to_bytes(_SIZE_BYTES, "big") + answer)
        sys.stdout.buffer.flush()
