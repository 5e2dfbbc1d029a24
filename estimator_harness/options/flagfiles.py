"""Reads absl flagfiles, also as editors and shell scripts leave them."""

import codecs
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.options.settings import COMMAND_LINE, Origin
from estimator_harness.options.spelling import Word

_PACKAGE = Path(__file__).parent.parent
# `flags/` lies in the first of these in a wheel, and in the second in a checkout.
_RECIPE_ROOTS = (_PACKAGE / "recipes", _PACKAGE.parent)
_ONE_ASSIGNMENT = re.compile(r"--?[\w-]+=(?P<value>.*)")
_SHELL_HABIT = re.compile(r"""\s--\w|^["']""")
_LINE_END = re.compile(r"\s+(#(\D.*)?|\\)$")  # A comment, though not "run #1", or a shell's continuation.


def expand_flagfiles(words: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[Word]:
    """`words`, with each `--flagfile` replaced by the file's words."""
    remaining = iter(words)
    for word in remaining:
        name, has_value, value = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield Word(word, Origin("flagfile", str(within[-1]), is_choice=True) if within else COMMAND_LINE)
            continue
        path = _find(value if has_value else next(remaining, ""), within)
        if path in within:
            raise UsageError(f"The flagfile {path} includes itself. Remove the --flagfile line in {within[-1]}.")
        yield from expand_flagfiles(_read_words(path), (*within, path))


def _find(name: str, within: tuple[Path, ...]) -> Path:
    if not name:
        raise UsageError("--flagfile needs a file, as in --flagfile=flags/digits.flags.")
    path = Path(name).expanduser()
    folders = [Path(), *(parent.parent for parent in within[-1:])]
    if path.parent == Path("flags"):
        folders += _RECIPE_ROOTS
    for folder in folders:
        # Not `is_file`: a shell's <(...) is a pipe.
        if (folder / path).exists():
            return (folder / path).resolve() if (folder / path).is_file() else folder / path
    raise UsageError(f"--flagfile={name}: there is no such file in {Path.cwd()}. Check the path.")


def _read_words(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="surrogateescape")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"--flagfile={path} cannot be read: {error}. Name a text file of flags.") from None
    words = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        try:
            words += _split_line(line.strip())
        except ValueError as error:
            raise UsageError(f"{path}, line {number}: {error}. Write one --flag=value a line, in UTF-8.") from None
    if not words:
        warn(f"The flagfile {path} holds no flags.")
    return words


def _split_line(line: str) -> list[str]:
    """
    >>> _split_line("--model_dir=runs/my run"), _split_line("--model_dir 'my run' --seed=1  # why")
    (['--model_dir=runs/my run'], ['--model_dir', 'my run', '--seed=1'])
    """
    if not line or line.startswith(("#", "//")):
        return []
    if re.search("[\0\udc80-\udcff]", line):
        raise ValueError("this is not UTF-8 text")
    assignment = _ONE_ASSIGNMENT.fullmatch(_LINE_END.sub("", line))
    if assignment and not _SHELL_HABIT.search(assignment["value"]):
        return [assignment[0]]  # As in absl, the rest of the line is the value, spaces and all.
    lexer = shlex.shlex(line.removesuffix("\\"), posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    words = []
    # A comment starts at the start of a word only, so that runs/a#1 stays whole.
    while (word := lexer.get_token()) is not None and not word.startswith("#"):
        words.append(word)
    return words
