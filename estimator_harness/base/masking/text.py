"""Masks the secrets inside a text, and leaves the rest of it as it is."""

import re
from collections.abc import Iterator

from estimator_harness.base.masking.names import is_likely_secret_name, is_secret_name
from estimator_harness.base.masking.shapes import REDACTED, mask_shapes
from estimator_harness.base.masking.value_ends import ValueEnds

_PAIR = re.compile(
    r"""
    (?: \\[nr] | %[0-9A-Fa-f]{2} | (?<![\w.-]) )
    (?P<name> (?i:(?:api|access|account|private|secret)\ )? [\w.-]{0,128}\w )
    (?:
        (?P<quote> \\*["']\]? )? [ \t]* (?P<sign> =>? | :(?!//) | %3[Dd] ) (?(quote) \s* | [ \t]* )
        | (?: \\*["'],\ ? | [ \t]+ ) (?=[^\s-])
    )
    """,
    re.VERBOSE,
)
_OPENING_QUOTE = re.compile(r"""[bru]?(?P<escapes>\\*)(?P<quote>["'])""")
_SCHEME = re.compile(r"(?i:Bearer|Basic|Token) +(?=\S)")
_BLOCK_HEADER = re.compile(r"(?:[|>][+-]?)?\r?\n")
_NO_VALUE = re.compile(r"(?i:true|false|null|none|\[\]|\{\})?|VALUE\.?")
_SMALL_NUMBER = re.compile(r"-?\d{1,5}(\.\d*)?(e-?\d+)?")
_VOCABULARY_ENTRY = re.compile(r"<[^<>\s]{1,24}>|\[[A-Z_]{1,12}\]")
# In a sentence about a flag, the next word is not its value.
_PROSE = re.compile(r"(?:and|are|as|does|for|from|has|if|in|is|must|needs|of|on|or|to|was|with)\s")
_QUERY_SECRETS = ("sig", "signature", "key")


def mask_secrets(text: str) -> str:
    """Returns the text with `<redacted>` in place of each secret in it. It takes linear time.

    A secret is the value of a pair whose name says so, a password in a URL, or a token of a well-known shape. The
    pair may be written as in JSON, Python, YAML, a URL, a connection string, an HTTP header or a command line.

    >>> mask_secrets('lr=1,api_key=abc,token_type=bpe'), mask_secrets('{"db": {"password": "abc"}}')
    ('lr=1,api_key=<redacted>,token_type=bpe', '{"db": {"password": "<redacted>"}}')
    """
    return _mask_pairs(mask_shapes(text), is_prose=False)


def mask_message(message: str) -> str:
    """Masks secrets like `mask_secrets`, but in prose, where a value ends at a space and a colon does not make a pair.

    >>> mask_message("--db=password=abc is wrong. The folder secrets: it is empty.")
    '--db=password=<redacted> is wrong. The folder secrets: it is empty.'
    """
    return _mask_pairs(mask_shapes(message), is_prose=True)


def could_be_secret(value: str) -> bool:
    """Returns whether a value may be a secret under a name that is only likely to be one, such as `token`."""
    return not (_SMALL_NUMBER.fullmatch(value) or _VOCABULARY_ENTRY.fullmatch(value))


def _mask_pairs(text: str, *, is_prose: bool) -> str:
    parts, position = [], 0
    for start, end in _secret_spans(text, is_prose):
        parts += [text[position:start], REDACTED]
        position = end
    return "".join([*parts, text[position:]])


def _secret_spans(text: str, is_prose: bool) -> Iterator[tuple[int, int]]:
    ends, position = ValueEnds(text), 0
    while pair := _PAIR.search(text, position):
        position = pair.end("name")
        if not _is_an_assignment(pair, is_prose):
            continue
        if not ((is_clear := is_secret_name(pair["name"])) or _is_likely(pair)):
            continue
        start, end = _value_span(pair, ends, is_prose)
        value, position = text[start:end], end
        if not _NO_VALUE.fullmatch(value) and (is_clear or could_be_secret(value)):
            yield start, end


def _is_an_assignment(pair: re.Match[str], is_prose: bool) -> bool:
    if pair.string.startswith(REDACTED, pair.end()) or pair.string.startswith(" --", pair.end() - 1):
        return False
    if not pair["sign"]:
        return pair["name"].startswith("--") and not _PROSE.match(pair.string, pair.end())
    if pair["sign"] == ":" and not pair["quote"]:
        return pair["name"].lower() == "authorization" if is_prose else _before(pair)[-1:] != "/"
    return True


def _is_likely(pair: re.Match[str]) -> bool:
    is_in_a_query = _style(pair) in ("?", "&", "%") or pair.string.startswith("sig=", pair.start())
    return is_likely_secret_name(pair["name"]) or (is_in_a_query and pair["name"].lower() in _QUERY_SECRETS)


def _value_span(pair: re.Match[str], ends: ValueEnds, is_prose: bool) -> tuple[int, int]:
    text, start = pair.string, pair.end()
    if opening := _OPENING_QUOTE.match(text, start):
        end = ends.of_string(opening.end(), opening["quote"], len(opening["escapes"]))
        return _after_scheme(text, opening.end()), end
    if pair["sign"] == ":" and _BLOCK_HEADER.match(text, start):
        return start, ends.of_indented_block(start, column=pair.start() - text.rfind("\n", 0, pair.start()) - 1)
    start, style = _after_scheme(text, start), _style(pair)
    if text.startswith(REDACTED, start):
        return start, start
    return start, ends.of_plain_value(start, " " if is_prose and style in ("", ",", "\n") else style)


def _after_scheme(text: str, start: int) -> int:
    scheme = _SCHEME.match(text, start)
    return scheme.end() if scheme else start


def _style(pair: re.Match[str]) -> str:
    """Returns the separator of the list in which the pair stands, or an empty string if nothing shows it."""
    before = _before(pair)
    if not pair["sign"]:
        return " "
    if pair["sign"].startswith("%"):
        return "%"
    if (pair["name"].lower() == "cookie" and pair["sign"] == ":") or before.rstrip(" ").endswith("\n"):
        return "\n"
    if before.endswith("&amp;"):
        return "&"
    if (last := before.rstrip(" ")[-1:]) in (";", "&", "?", ","):
        return last
    return " " if before.endswith(" ") and pair[0].endswith(f"{pair['name']}=") else ""


def _before(pair: re.Match[str]) -> str:
    return pair.string[max(0, pair.start() - 16) : pair.start()]
