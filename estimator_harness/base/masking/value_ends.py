"""Finds where the value of a `name=value` pair ends, in a text whose syntax is not known."""

import re

_NEXT_NAME = r"""\s?\s?(?:--[A-Za-z]|\\{0,7}["']?[A-Za-z_][\w.-]{0,64}(?: \w{1,32})?\\{0,7}["']? ?[=:]|\Z)"""
# The character before a name shows which separator its list uses, so that a password may hold the other ones.
_SEPARATORS = {
    ";": ";",
    "&": r"[&#\s]",
    "?": r"[&#\s;]",
    "%": r"%3[Bb]|%26|[&\s]",
    ",": rf",(?={_NEXT_NAME})",
    " ": r"(?<!\\)\s",
    "\n": r"\n",
    "": rf"[,;&](?={_NEXT_NAME})|(?<!\\) (?=--[A-Za-z]|[A-Za-z_][\w.-]{{0,64}}[=:])",
}
_CLOSER = r"""(?<!\\)\\*(?P<closer>["')\]}])(?=[\s,;:)\]}"'\\]|\Z)"""
_ENDS = {style: re.compile(rf"{separator}|[\r\n]|{_CLOSER}") for style, separator in _SEPARATORS.items()}
_OPENERS = {'"': '"', "'": "'", ")": "(", "]": "[", "}": "{"}
_QUOTES = {quote: re.compile(rf"""(?<!\\)(?P<escapes>\\*){quote}""") for quote in "\"'"}
_AFTER_A_STRING = re.compile(r"""[\s,;:&)\]}>/"'\\.]|\Z""")
_BRACKET_OR_STRING = re.compile(r"""[()\[\]{}]|\\.|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?""", re.DOTALL)
_ODBC_BRACES = re.compile(r"\{(?:[^}]|\}\})*\}?")


class ValueEnds:
    """Each method takes the index at which a value starts, and returns the index at which it ends."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._first_opened = {closer: text.find(opener) for closer, opener in _OPENERS.items()}

    def of_string(self, start: int, quote: str, escapes: int) -> int:
        """Returns the end of a quoted string. Its opening quote had `escapes` backslashes, as in JSON within JSON."""
        doubled_at = -1
        for found in _QUOTES[quote].finditer(self._text, start):
            if len(found["escapes"]) % (2 * escapes + 2) != escapes or found.start() == doubled_at:
                continue
            if self._text.startswith(quote, found.end()) and not escapes:
                doubled_at = found.end()  # SQL and YAML write a quote within a string twice.
            elif _AFTER_A_STRING.match(self._text, found.end()):
                return found.end() - 1 - escapes
        return len(self._text)

    def of_plain_value(self, start: int, style: str) -> int:
        """Returns the end of an unquoted value. `style` is the separator of the enclosing list, or empty if unknown."""
        for found in _ENDS[style].finditer(self._text, self._after_brackets(start, style)):
            if not found["closer"] or 0 <= self._first_opened[found["closer"]] < start:
                return found.start()
        return len(self._text)

    def of_indented_block(self, start: int, column: int) -> int:
        """Returns the end of a YAML block below a name that starts in `column`."""
        lines = re.compile(rf"[^\n]*(?:\s*\n(?: {{{column + 1}}}| {{{column}}}- )[^\n]*)*")
        block = lines.match(self._text, start)
        return block.end() if block else start

    def _after_brackets(self, start: int, style: str) -> int:
        if style == ";" and (braces := _ODBC_BRACES.match(self._text, start)):
            return braces.end()
        if not self._text.startswith(("(", "[", "{"), start):
            return start
        depth = 0
        for found in _BRACKET_OR_STRING.finditer(self._text, start):
            depth += (found[0] in ("(", "[", "{")) - (found[0] in (")", "]", "}"))
            if not depth:
                return found.end()
        return len(self._text)
