"""Keeps tokens and passwords out of everything that is recorded or printed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.spelling import by_flag

REDACTED = "<redacted>"

_PASSWORD = re.compile(r"(password|passwd|passphrase|secret|credential)s?(_|\d|$)|(^|_)pwd$")
# Only as text: a number with such a name is a size or an index, as in --max_tokens.
_TEXT_SECRET = re.compile(
    r"password|secret(?!ion)|(^|_)pass$|tokens?(_|\d|$)"
    r"|(api|access|private|auth|license|ssh|aws|wandb|comet|openai)_?keys?(_|\d|$)"
)
_VOCABULARY = re.compile(r"(^|_)(bos|eos|pad|unk|mask|sep|cls|start|end|stop|special)_tokens?")
_USER_IN_URL = re.compile(r"(://[^/\s:@]*:|https?://(?![^/\s:@]*:))[^/\s]+(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=[^&#\s]+")


def is_secret(name: str, value: Any, spec: FlagSpec | None = None) -> bool:
    """
    >>> [is_secret(name, "x") for name in ("hf_token", "dbPassword", "WANDB_KEY", "secretkey", "db_pass")]
    [True, True, True, True, True]
    >>> [is_secret(name, "x") for name in ("tokenizer", "eos_token", "label_key", "low_pass_filter")]
    [False, False, False, False]
    """
    if value is None or value in ("", (), []):
        return False
    if spec and spec.secret is not None:
        return spec.secret
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    first = value[0] if isinstance(value, list | tuple) else value
    if isinstance(first, bool):
        return False
    is_text = not isinstance(first, int | float)
    return bool(_PASSWORD.search(words) or (is_text and _TEXT_SECRET.search(_VOCABULARY.sub("", words))))


def redact(values: Mapping[str, Any], specs: Mapping[str, FlagSpec] | None = None) -> dict[str, Any]:
    return {
        name: REDACTED if is_secret(name, value, (specs or {}).get(name)) else without_url_secrets(value)
        for name, value in values.items()
    }


def redact_words(words: Iterable[str], secret_by_name: Mapping[str, bool]) -> list[str]:
    """`secret_by_name` holds the known flags under all their names. Of any other, the name decides."""
    shown: list[str] = []
    for name, (first, *rest) in by_flag(words):
        if secret_by_name.get(name, is_secret(name, "text")):
            spelling, equals, value = first.partition("=")
            first, rest = spelling + equals + REDACTED * bool(value), [REDACTED] * len(rest)
        shown += map(without_url_secrets, (first, *rest))
    return shown


def is_secret_flag(spec: FlagSpec) -> bool:
    return is_secret(spec.name, spec.value_type(1) if spec.value_type in (bool, int, float) else "text", spec)


def holds_redaction(value: Any) -> bool:
    return REDACTED in str(value)


def without_url_secrets(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(without_url_secrets, value))
    if not isinstance(value, str) or "://" not in value:
        return value
    without_user = _USER_IN_URL.sub(rf"\1{REDACTED}", value)
    return _URL_PARAMETER.sub(
        lambda pair: f"{pair[1]}={REDACTED}" if is_secret(pair[1], "x") else pair[0], without_user
    )
