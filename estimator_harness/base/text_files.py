"""Reads and decodes text and JSON files. A file is refused if a character could be misread."""

import json
import re
from typing import Any

from estimator_harness.base.console import size
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath

MAX_TEXT_BYTES = 256_000_000
MAX_NESTING = 100
"""The deepest nesting of lists and objects that is accepted in JSON and YAML."""

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


def read_text(path: AnyPath) -> str:
    """Returns the text of a file in UTF-8, UTF-16 or UTF-32. A byte order mark is removed, and line ends are kept.

    Raises:
        UsageError: The file is binary, has another encoding, or is larger than 256 MB.
        OSError: The file cannot be opened.
    """
    with path.open("rb") as file:
        is_too_large = path.stat().st_size > MAX_TEXT_BYTES
        # The read is limited too, because a pipe or a device reports no size.
        content = b"" if is_too_large else file.read(MAX_TEXT_BYTES + 1)
    if is_too_large or len(content) > MAX_TEXT_BYTES:
        raise UsageError(
            f"{path} is over {size(MAX_TEXT_BYTES)}, the limit for a text file. Check that it is the right one."
        )
    return _decoded(content, path)


def _decoded(content: bytes, path: AnyPath) -> str:
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        if b"\0" in content or not encoding.startswith("utf-8"):
            raise _not_text(path) from None
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(
            f"{path} is not valid UTF-8: line {line} has the byte {error.object[error.start]:#04x}. "
            "It may have been saved in an older encoding, such as Windows-1252. Save it as UTF-8."
        ) from None
    # Without a byte order mark, only the zero bytes of Latin letters show the encoding and the order of the bytes.
    is_a_guess = encoding.endswith(("-le", "-be")) and max(text) > "\xff"
    if is_a_guess or _CONTROL_CHARACTER.search(text):
        raise _not_text(path)
    return text


def _not_text(path: AnyPath) -> UsageError:
    return UsageError(
        f"{path} cannot be read as text: it is a binary or damaged file, or UTF-16 without a byte order mark. "
        "Check that it is the right file, and save it as UTF-8."
    )


def read_json(path: AnyPath) -> Any:
    """Returns the parsed content of a JSON file, which is decoded as by `read_text`.

    Raises:
        UsageError: The file is not valid JSON, or is nested more than 100 levels deep.
        OSError: The file cannot be opened.
    """
    text = read_text(path)
    try:
        return parse_json(text)
    except ValueError as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}. Repair it, or move it away.") from None


def parse_json(text: str | bytes) -> Any:
    """Parses JSON like `json.loads`, but also raises `ValueError` for a value that is nested too deeply."""
    try:
        content = json.loads(text)
    except RecursionError:
        raise _too_deep() from None
    check_nesting(content)
    return content


def check_nesting(content: object) -> None:
    """Raises `ValueError` if lists, tuples and dictionaries in `content` are nested more than 100 levels deep."""
    level = [content]
    for _ in range(MAX_NESTING + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list | tuple)}.values()
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"it is nested more than {MAX_NESTING} levels deep, which is the limit")
