"""Keeps secrets out of the flags, parameters and command lines that are recorded or printed."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_harness.base.masking.names import is_likely_secret_name, is_secret_name
from estimator_harness.base.masking.shapes import REDACTED as REDACTED
from estimator_harness.base.masking.text import could_be_secret, mask_secrets
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.flag_words import by_flag


def is_secret(name: str, value: Any, spec: FlagSpec | None = None) -> bool:
    """Returns whether the whole value is a secret, by the flag's declaration or else by its name.

    >>> is_secret("hub_token", "abc"), is_secret("token", 7), is_secret("password", 1234), is_secret("password", "")
    (True, False, True, False)
    """
    if value is None or (isinstance(value, str | list | tuple | Mapping) and not value):
        return False
    if spec and spec.secret is not None:
        return spec.secret
    first = value[0] if isinstance(value, list | tuple) else value
    if isinstance(first, bool):
        return False
    is_text = not isinstance(first, int | float) and could_be_secret(str(first))
    return is_secret_name(name) or (is_text and is_likely_secret_name(name))


def is_secret_flag(spec: FlagSpec) -> bool:
    """Returns whether any value of the flag is a secret as a whole."""
    return is_secret(spec.name, spec.value_type(1) if spec.value_type in (bool, int, float) else "text", spec)


def redact(values: Mapping[str, Any], specs: Mapping[str, FlagSpec] | None = None) -> dict[str, Any]:
    """Returns the values with each secret masked, whether it is a whole value or a part of one.

    A flag that is declared with `secret=False` is left as it is.
    """
    return {name: _redacted(str(name), value, (specs or {}).get(name)) for name, value in values.items()}


def without_secrets(value: Any) -> Any:
    """Masks the secrets inside a text, a path, a list or a dictionary, at any depth.

    >>> without_secrets({"db": {"password": "abc"}, "arguments": ["--api-key", "abc", "--lr", "1"]})
    {'db': {'password': '<redacted>'}, 'arguments': ['--api-key', '<redacted>', '--lr', '1']}
    """
    if isinstance(value, Mapping):
        return redact(value)
    if isinstance(value, list | tuple):
        are_words = all(isinstance(item, str) for item in value)
        return redact_words(value, {}) if are_words else list(map(without_secrets, value))
    if isinstance(value, str | os.PathLike) and (masked := mask_secrets(str(value))) != str(value):
        return masked
    return value


def redact_words(words: Iterable[str], secret_by_name: Mapping[str, bool]) -> list[str]:
    """Masks the secrets in a command line.

    `secret_by_name` says for each declared flag whether it is secret. Any other flag is judged by its name.
    """
    shown: list[str] = []
    awaits_a_secret = False
    for name, (first, *rest) in by_flag(words):
        spelling, equals, value = first.partition("=") if name else ("", "", first)
        is_masked = secret_by_name.get(name, is_secret(name, value or "text"))
        if awaits_a_secret and name not in secret_by_name and not first.startswith("--"):
            shown.append(REDACTED)  # This word looks like a flag, but is a secret that starts with a dash.
        else:
            shown.append(spelling + equals + (REDACTED if is_masked and value else mask_secrets(value)))
        shown += [REDACTED if is_masked and not value else mask_secrets(word) for word in rest]
        awaits_a_secret = is_masked and not equals and not rest
    return shown


def holds_redaction(value: Any) -> bool:
    return REDACTED in str(value)


def has_changed(recorded: Any, now: Any) -> bool:
    """Returns whether two values differ after `redact`. A value that was masked as a whole counts as unchanged.

    >>> has_changed("<redacted>", "bpe"), has_changed("lr=1,pwd=<redacted>", "lr=2,pwd=<redacted>")
    (False, True)
    """
    return bool(recorded != now and not (recorded == REDACTED and now))


def _redacted(name: str, value: Any, spec: FlagSpec | None) -> Any:
    if is_secret(name, value, spec):
        return REDACTED
    return value if spec and spec.secret is False else without_secrets(value)
