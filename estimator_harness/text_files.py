"""The one reader of text and JSON files. It never guesses an encoding or replaces a character."""

import json
from typing import Any

from estimator_harness.console import size
from estimator_harness.errors import UsageError
from estimator_harness.paths import AnyPath

MAX_TEXT_BYTES = 256_000_000
MAX_NESTING = 100
"""How deeply lists and objects may be nested in JSON and YAML."""


def read_text(path: AnyPath) -> str:
    """Returns the text of a file in UTF-8, UTF-16 or UTF-32, without its byte order mark and with its own line ends.

    Raises `UsageError` for a file in another encoding or of more than 256 MB, and `OSError` if it cannot be opened.
    """
    with path.open("rb") as file:
        is_too_large = path.stat().st_size > MAX_TEXT_BYTES
        # A pipe or a device states no size.
        content = b"" if is_too_large else file.read(MAX_TEXT_BYTES + 1)
    if is_too_large or len(content) > MAX_TEXT_BYTES:
        raise UsageError(
            f"{path} is over {size(MAX_TEXT_BYTES)}, the limit for a text file. Check that it is the right one."
        )
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageError(
            f"{path} is not valid {error.encoding.upper()}: line {line} has the byte {error.object[error.start]:#04x}. "
            "It may have been saved in an older encoding, such as Windows-1252. Save it as UTF-8."
        ) from None


def read_json(path: AnyPath) -> Any:
    """Returns a JSON file's content. Raises `UsageError` if it is invalid, and `OSError` if it cannot be opened."""
    try:
        return parse_json(read_text(path))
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
    """Raises `ValueError` if lists and dictionaries are nested more than `MAX_NESTING` levels deep."""
    level = [content]
    for _ in range(MAX_NESTING + 1):
        containers = {id(each): each for each in level if isinstance(each, dict | list)}.values()
        if not containers:
            return
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    raise _too_deep()


def _too_deep() -> ValueError:
    return ValueError(f"it is nested more than {MAX_NESTING} levels deep, which is the limit")
