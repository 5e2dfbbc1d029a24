"""Reads and appends to JSON Lines files. They are read from the end, so a long file is no slower than a short one."""

import codecs
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from estimator_harness.base import console
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.strict_json import to_json
from estimator_harness.base.text_files import MAX_TEXT_BYTES, parse_json
from estimator_harness.run_folder.storage import files

_BLOCK = 2**16


class Line(NamedTuple):
    offset: int
    content: dict[str, Any]


def backwards(path: AnyPath, required: Mapping[str, type]) -> Iterator[Line]:
    """Yields the file's lines, newest first. A last line that a kill cut short is left out.

    Any other line raises `UsageError` unless it has each key of `required`, with a value of the given type.
    """
    try:
        for offset, text in _raw_backwards(path):
            content = _parsed(path, offset, text)
            if isinstance(content, dict) and all(isinstance(content.get(k), kind) for k, kind in required.items()):
                yield Line(offset, content)
            elif text.removeprefix(codecs.BOM_UTF8).strip() and text.endswith(b"\n"):
                raise _bad_line(path, offset, "is not a record of this file")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None


def append(path: AnyPath, content: Mapping[str, Any]) -> None:
    """Appends one line durably. A last line that a kill cut short is removed first."""
    text = to_json(content).encode() + b"\n"
    offset, last = next(_raw_backwards(path), (0, b"\n"))
    if not last.endswith(b"\n"):
        if _parsed(path, offset, last) is None:
            truncate(path, offset)
        else:
            text = b"\n" + text
    is_new = not path.exists()
    with path.open("ab") as file:
        file.write(text)
    files.flush(path)
    if is_new:
        files.flush(path.parent)


def truncate(path: AnyPath, size: int) -> None:
    if isinstance(path, Path):
        os.truncate(path, size)
        files.flush(path)
    else:
        files.write(path, path.read_bytes()[:size])


def _parsed(path: AnyPath, offset: int, text: bytes) -> Any:
    """Parses a line, or returns None if it is not JSON, as after a kill. A line that exceeds a limit is an error."""
    try:
        return parse_json(text)
    except (json.JSONDecodeError, UnicodeDecodeError):
        return None
    except ValueError as error:
        raise _bad_line(path, offset, f"cannot be read: {error}") from None


def _bad_line(path: AnyPath, offset: int, problem: str) -> UsageError:
    """Returns the error for the line that holds the byte at `offset`."""
    with path.open("rb") as file:
        bounds = itertools.pairwise([*range(0, offset, _BLOCK), offset])
        number = 1 + sum(file.read(end - start).count(b"\n") for start, end in bounds)
    return UsageError(f"{path}, line {number}, {problem}. Repair or delete that line.")


def _raw_backwards(path: AnyPath) -> Iterator[tuple[int, bytes]]:
    if not path.exists():
        return
    start, pending = path.stat().st_size, b""
    with path.open("rb") as file:
        while start:
            # The blocks grow with a long line, which would otherwise be copied once for each of them.
            size = min(start, max(_BLOCK, min(len(pending), MAX_TEXT_BYTES - len(pending))))
            start -= size
            file.seek(start)
            pending = file.read(size) + pending
            end = len(pending)
            while cut := pending.rfind(b"\n", 0, max(0, end - 1)) + 1:
                yield start + cut, pending[cut:end]
                end = cut
            pending = pending[:end]
            if len(pending) > MAX_TEXT_BYTES:
                raise _bad_line(path, start, f"is over {console.size(MAX_TEXT_BYTES)}, which is the limit")
    if pending:
        yield 0, pending
