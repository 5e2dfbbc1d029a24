"""Keeps evaluation and prediction from replacing the files that earlier launches have written."""

import hashlib

from estimator_harness import AnyPath, write_file

_DIGITS = 8


def beside(path: AnyPath, digest: str) -> AnyPath:
    """Returns the path with the start of the digest before its extension."""
    stem, _, extension = path.name.rpartition(".")
    return path.parent / f"{stem}-{digest[:_DIGITS]}.{extension}"


def pattern_beside(name: str) -> str:
    """Returns a glob that matches every name that `beside` can derive from `name`."""
    stem, _, extension = name.rpartition(".")
    return f"{stem}-{'[0-9a-f]' * _DIGITS}.{extension}"


def write_without_replacing(path: AnyPath, text: str) -> None:
    """Writes the text to `path`, or to a name beside it if `path` already holds different content."""
    content = text.encode()
    is_taken = path.is_file() and path.read_bytes() != content
    write_file(beside(path, hashlib.sha256(content).hexdigest()) if is_taken else path, content)
