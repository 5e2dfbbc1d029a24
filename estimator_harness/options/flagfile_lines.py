"""Splits a line of a flagfile into words, whether absl wrote it or a person copied it from a shell script."""

import re
from collections.abc import Iterator

ASSIGNMENT = re.compile(r"--?[\w.-]+=")

# An apostrophe within a word, as in "Jo's", opens no quotation.
_QUOTED = r""" "(?:\\.|[^"\\])*" | (?: (?<!\w) | (?!'\w) ) '[^']*' """
# Any other backslash belongs to the value, as in a Windows path or a regular expression.
_ESCAPE = r""" \\ (?: ["'\#] | \s(?!\s*--) ) """
_LITERAL = r""" (?:--?[\w.-]+=)? [{\[(]+ \s* (?=["']) """
_WORD = re.compile(
    rf"(?P<literal> {_LITERAL} (?: {_QUOTED} | \\?\S | \s+(?=[^\s\#\\])(?!--) )+ ) | (?: {_QUOTED} | {_ESCAPE} | \S )+",
    re.VERBOSE,
)
_PIECE = re.compile(rf"""(?P<quoted>{_QUOTED}) | (?P<escape>{_ESCAPE}) | \w'(?=\w) | (?P<unclosed>["'])""", re.VERBOSE)
_FLAG = re.compile(r"--\w")
_NUMBER_OR_COLOUR = re.compile(r"#(?:\d|[0-9a-fA-F]{6}|[0-9a-fA-F]{3}(?=$|,|\s+[-#]))")
_WORD_BEFORE_A_FLAG = re.compile(r"#\w.*\s--\w")
_QUOTED_VALUE = re.compile(r"""'|"(?!(?:[^"]|"")*",)""")  # absl itself quotes a list's item that has a comma.


def split_line(line: str) -> list[str]:
    r"""Returns the words of a line. Raises `ValueError` if the line could be meant in two ways.

    >>> split_line("--model_dir=runs/my run"), split_line("--model_dir 'my run' --seed=1  # why")
    (['--model_dir=runs/my run'], ['--model_dir', 'my run', '--seed=1'])
    >>> split_line(r'--colours red "#00ff00" --data_dir=C:\data')
    ['--colours', 'red', '#00ff00', '--data_dir=C:\\data']
    """
    words = list(_words_before_the_comment(line))
    if words and _is_one_assignment(line, words):
        return [line[: words[-1].end()]]  # As in absl, the rest of the line is the value, spaces and all.
    texts = [word[0] if word["literal"] else _PIECE.sub(_unquoted, word[0]) for word in words]
    if words and words[-1][0].find("\\") == len(words[-1][0]) - 1:
        texts[-1] = texts[-1].removesuffix("\\")  # A shell's continuation needs no space before it.
    return texts


def _words_before_the_comment(line: str) -> Iterator[re.Match[str]]:
    for word in _WORD.finditer(line):
        if word[0] == "\\" and word.end() == len(line):
            return
        if word[0].startswith("#") and not _NUMBER_OR_COLOUR.match(line, word.start()):
            if _WORD_BEFORE_A_FLAG.match(line, word.start()):
                raise ValueError(f"{word[0]} may be a value or a comment. Quote it, or put a space after the #")
            return
        yield word


def _is_one_assignment(line: str, words: list[re.Match[str]]) -> bool:
    name = ASSIGNMENT.match(line)
    if not name or _QUOTED_VALUE.match(line, name.end()):
        return False
    holds_flags_of_its_own = _FLAG.match(line, name.end())
    return bool(holds_flags_of_its_own) or not any(_FLAG.match(word[0]) for word in words[1:])


def _unquoted(piece: re.Match[str]) -> str:
    if piece["unclosed"]:
        raise ValueError(f"the quotation mark {piece[0]} is not closed. Close it, or give that flag a line of its own")
    if piece["quoted"]:
        return re.sub(r'\\([\\"])', r"\1", piece[0][1:-1]) if piece[0].startswith('"') else piece[0][1:-1]
    return piece[0][1:] if piece["escape"] else piece[0]
