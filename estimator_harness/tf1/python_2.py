"""Recognizes the syntax errors that Python 3 raises for code written for Python 2."""

import re

_PYTHON_2_MESSAGES = (
    "Missing parentheses in call to",
    "multiple exception types must be parenthesized",
    "leading zeros in decimal integer literals",
    "Function parameters cannot be parenthesized",
    "Lambda expression parameters cannot be parenthesized",
    "inconsistent use of tabs and spaces",
)
_PYTHON_2_LINE = re.compile(
    r"""(^|:)\s*(print|exec)\s+[\w"'\[{]    # print "text"
    | (^|:)\s*raise\s+[\w.]+\s*,             # raise Error, "text"
    | \b(\d+|0[xX][0-9a-fA-F]+)[lL]\b        # 10L
    | \b[uU][rR]"                            # ur"text"
    | <> | `.+`""",
    re.VERBOSE,
)
_STRING_OR_COMMENT = re.compile(r"""(["'])(\\.|.)*?\1|#.*""")


def python_2_message(error: SyntaxError) -> str | None:
    """Returns what to tell the user if the error comes from Python 2 syntax, and otherwise None."""
    code = _STRING_OR_COMMENT.sub('""', error.text or "")
    if not (any(words in error.msg for words in _PYTHON_2_MESSAGES) or _PYTHON_2_LINE.search(code)):
        return None
    return (
        "This file is written in Python 2, which TensorFlow 2 does not run on. Convert it to Python 3, for example "
        "with the 2to3 program of Python 3.12 or older: `2to3 -w FILE`."
    )
