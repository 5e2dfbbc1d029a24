"""Masks the secrets that are written in a source file. All else stays as it is, byte for byte."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator
from typing import Any

from estimator_harness.base.masking.shapes import REDACTED, mask_shapes
from estimator_harness.base.masking.text import mask_message
from estimator_harness.run_folder.code.secret_literals import PLACEHOLDER, is_clearly_secret, secret_literals

_LAST_NAME = re.compile(r"([\w.-]{1,128})\W{0,8}(?:(?i:Bearer|Basic|Token) +)?\Z")
_EXPRESSION = re.compile(r"\?|[A-Za-z_][\w.]*[(\[].*|(self|args|FLAGS|config|params)\.\w+\W*")
_CONTEXT = 150

Edit = tuple[int, int, bytes]
"""The start and the end of a piece of UTF-8 text, and what replaces it."""


def masked(content: bytes) -> bytes:
    r"""Returns Python source without its secrets. Raises `SyntaxError` or `ValueError` if it cannot be parsed.

    >>> masked(b'token = "[CLS]"\r\nAPI_KEY = "abc"  # ours\r\n')
    b'token = "[CLS]"\r\nAPI_KEY = \'<redacted>\'  # ours\r\n'
    """
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    text = content.decode(encoding)
    result = _masked_text(text)
    return content if result == text else result.encode(encoding, "backslashreplace")


def _masked_text(text: str) -> str:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has already shown these warnings at the import.
        tree = ast.parse(text)
    encoded = text.encode()
    starts = [0, 0, *itertools.accumulate(map(len, encoded.splitlines(keepends=True)))]  # By line number.
    for start, end, replacement in sorted([*_literal_edits(tree, starts), *_comment_edits(text, starts)], reverse=True):
        encoded = encoded[:start] + replacement + encoded[end:]
    return encoded.decode()


def _literal_edits(tree: ast.AST, starts: list[int]) -> Iterator[Edit]:
    secrets = {literal for node in ast.walk(tree) for literal in secret_literals(node)}
    pending = [tree]
    while pending:
        node = pending.pop()
        if not isinstance(node, ast.Constant | ast.JoinedStr):
            pending += ast.iter_child_nodes(node)
            continue
        # An f-string is replaced as a whole, because Python 3.11 does not know where its parts stand.
        parts = [part for part in ast.walk(node) if isinstance(part, ast.Constant)]
        values = [_stand_in(part.value) if part in secrets else _without_secrets(part.value) for part in parts]
        if values != [part.value for part in parts]:
            for part, value in zip(parts, values, strict=True):
                part.value = value
            end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
            yield starts[node.lineno] + node.col_offset, end, ast.unparse(node).encode()


def _comment_edits(text: str, starts: list[int]) -> Iterator[Edit]:
    """Yields the edits that mask secrets in comments, which may hold a URL or a commented-out assignment."""
    for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
        if token.type == tokenize.COMMENT:
            words = token.string.lstrip("# \t")
            try:
                shown = _masked_text(words) if "'" in words or '"' in words else words
            except (SyntaxError, ValueError, tokenize.TokenError):
                shown = words
            if (shown := _without_secrets(shown)) != words:
                end = starts[token.end[0]] + len(token.line[: token.end[1]].encode())
                yield end - len(words.encode()), end, shown.encode()


def _stand_in(value: Any) -> Any:
    """Returns a replacement for a secret that has the same type, so that the masked file still runs."""
    if isinstance(value, str | bytes) and value:
        return REDACTED if isinstance(value, str) else REDACTED.encode()
    return None if value is None else type(value)()


def _without_secrets(value: Any) -> Any:
    """Masks the secrets within a text. A template such as `ftp://me:{password}@host` holds none, and stays whole."""
    if not isinstance(value, str):
        return value
    shown = mask_shapes(value)
    if not all(PLACEHOLDER.fullmatch(piece) for _, piece in _masked_pieces(value, shown)):
        value = shown
    shown = mask_message(value)
    return shown if any(itertools.starmap(_is_secret_pair, _masked_pieces(value, shown))) else value


def _masked_pieces(text: str, shown: str) -> Iterator[tuple[str, str]]:
    """Yields each piece of `text` that `shown` has masked, after the text that leads up to it."""
    kept, *others = shown.split(REDACTED) if shown != text else [text]
    start = len(kept)
    for place, following in enumerate(others, start=1):
        end = len(text) - len(following) if place == len(others) else text.find(following, start + 1)
        yield kept[-_CONTEXT:], text[start:end]
        kept, start = following, end + len(following)


def _is_secret_pair(before: str, piece: str) -> bool:
    if PLACEHOLDER.match(piece) or _EXPRESSION.fullmatch(piece) or not (name := _LAST_NAME.search(before)):
        return False
    is_in_a_query = before[: name.start()].endswith(("?", "&"))
    return is_in_a_query or is_clearly_secret(name[1], piece)
