"""Keeps tokens and passwords out of everything that is recorded or printed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.spelling import by_flag

REDACTED = "<redacted>"

_PASSWORD = re.compile(r"(password|passwd|passphrase|secret|credential)s?(_|\d|$)|(^|_)pwd$")
# A number with such a name is a size or an index, as in --pad_token_id.
_TOKEN = re.compile(r"token(_|\d|$)|(api|access|private|auth|license)_?key(_|\d|$)")
_PASSWORD_IN_URL = re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)")


def is_secret(name: str, value: Any, spec: FlagSpec | None = None) -> bool:
    """
    >>> [is_secret(name, "x") for name in ("hf_token", "dbPassword", "WANDB_API_KEY", "tokenizer", "max_tokens")]
    [True, True, True, False, False]
    """
    if value is None or value in ("", (), []):
        return False
    if spec and spec.secret is not None:
        return spec.secret
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    first = value[0] if isinstance(value, list | tuple) else value
    if isinstance(first, bool):
        return False
    return bool(_PASSWORD.search(words) or (_TOKEN.search(words) and not isinstance(first, int | float)))


def redact(values: Mapping[str, Any], specs: Mapping[str, FlagSpec] | None = None) -> dict[str, Any]:
    return {
        name: REDACTED if is_secret(name, value, (specs or {}).get(name)) else _without_url_password(value)
        for name, value in values.items()
    }


def redact_words(words: Iterable[str], secret_by_name: Mapping[str, bool]) -> list[str]:
    """`secret_by_name` holds the known flags under all their names. Of any other, the name decides."""
    shown: list[str] = []
    for name, (first, *rest) in by_flag(words):
        if secret_by_name.get(name, is_secret(name, "text")):
            spelling, equals, value = first.partition("=")
            first, rest = spelling + equals + REDACTED * bool(value), [REDACTED] * len(rest)
        shown += map(_without_url_password, (first, *rest))
    return shown


def is_secret_flag(spec: FlagSpec) -> bool:
    return is_secret(spec.name, spec.value_type(1) if spec.value_type in (bool, int, float) else "text", spec)


def holds_redaction(value: Any) -> bool:
    return REDACTED in str(value)


def _without_url_password(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_without_url_password, value))
    return _PASSWORD_IN_URL.sub(rf"\1{REDACTED}", value) if isinstance(value, str) else value
