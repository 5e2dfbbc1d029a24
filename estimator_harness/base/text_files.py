"""The one reader of text and JSON files. It refuses a file rather than misread a character."""

import json
import re
from typing import Any

from estimator_harness.base.console import size
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath

MAX_TEXT_BYTES = 256_000_000
MAX_NESTING = 100
"""How deeply lists and objects may be nested in JSON and YAML."""

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19]")


def read_text(path: AnyPath) -> str:
    """Returns the text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark and with its own line ends.

    Raises `UsageError` for a binary file, a file in another encoding or one of more than 256 MB, and `OSError` if the
    file cannot be opened.
    """
    with path.open("rb") as file:
        is_too_large = path.stat().st_size > MAX_TEXT_BYTES
        # A pipe or a device states no size.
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
    """Returns a JSON file's content. Raises `UsageError` if it is invalid, and `OSError` if it cannot be opened."""
    text = read_text(path)
    try:
        return parse_json(text)
    except ValueError as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}. Repair it, or move it away.") from None


def parse_json(text: str | bytes) -> Any:
    """Works as `json.loads`, but also raises `ValueError` for a value that is nested too deeply."""
    try:
        content = json.loads(text)
    except RecursionError:
        raise _too_deep() from None
    check_nesting(content)
    return content


def check_nesting(content: object) -> None:
    """Raises `ValueError` if lists, tuples and dictionaries are nested more than `MAX_NESTING` levels deep."""
    level = [content]
    for _ in range(MAX_NESTING + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list | tuple)}.values()
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"it is nested more than {MAX_NESTING} levels deep, which is the limit")
