"""Reads absl flagfiles, including those saved by any editor or pasted from a shell script."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.text_files import MAX_NESTING, read_text
from estimator_harness.options.flagfile_lines import ASSIGNMENT, split_line
from estimator_harness.options.settings import COMMAND_LINE, Origin
from estimator_harness.options.spelling import Word

_PACKAGE = Path(__file__).parent.parent
# `flags/` lies in the first of these in a wheel, and in the second in a checkout.
_RECIPE_ROOTS = (_PACKAGE / "recipes", _PACKAGE.parent)
# absl's `flags_into_string()` writes these two among its own flags, and nobody types both.
_ABSL_SIGNS = (re.compile(r"^--logger_levels=", re.MULTILINE), re.compile(r"^--(no)?showprefixforinfo$", re.MULTILINE))


def expand_flagfiles(words: Sequence[str], within: tuple[Path, ...] = ()) -> Iterator[Word]:
    """Yields the words with their origins, replacing each `--flagfile` by the words of that file.

    `within` holds the flagfiles that are being expanded, outermost first.
    """
    remaining = iter(words)
    for word in remaining:
        name, has_value, value = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield Word(word, Origin("flagfile", str(within[-1]), is_choice=True) if within else COMMAND_LINE)
            continue
        if within and has_value and not value:  # absl ignores this line.
            continue
        path = _find(value if has_value else next(remaining, ""), within)
        if path in within:
            raise UsageError(f"The flagfile {path} includes itself. Remove the --flagfile line in {within[-1]}.")
        if len(within) == MAX_NESTING:
            raise UsageError(
                f"{within[0]} nests flagfiles more than {MAX_NESTING} deep, which is the limit. Merge some."
            )
        yield from expand_flagfiles(_read_words(path), (*within, path))


def _find(name: str, within: tuple[Path, ...]) -> Path:
    if not name:
        raise UsageError("--flagfile needs a file, as in --flagfile=flags/digits.flags.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (`Path` raises for an unknown user.)
    folders = [Path(), *(parent.parent for parent in within[-1:])]
    if path.parent == Path("flags"):
        folders += _RECIPE_ROOTS
    for folder in folders:
        # `is_file` would reject a shell's <(...), which is a pipe.
        if (folder / path).exists():
            return (folder / path).resolve() if (folder / path).is_file() else folder / path
    raise UsageError(f"--flagfile={name}: there is no such file in {Path.cwd()}. Check the path.")


def _read_words(path: Path) -> list[str]:
    try:
        text = re.sub(r"\r\n?", "\n", read_text(path))
    except OSError as error:
        raise UsageError(f"--flagfile={path} cannot be read: {error.strerror}. Name a text file of flags.") from None
    is_from_absl = all(sign.search(text) for sign in _ABSL_SIGNS)
    words = []
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            words += _words_of(line.removeprefix("\ufeff").strip(), is_from_absl)
        except ValueError as error:
            raise UsageError(f"{path}, line {number}: {error}.") from None
    if not words:
        warn(f"The flagfile {path} holds no flags.")
    return words


def _words_of(line: str, is_from_absl: bool) -> list[str]:
    """Splits a line into words. In a file that absl wrote, everything after the `=` is the value, unquoted."""
    if line.startswith(("#", "//")):
        return []
    return [line] if is_from_absl and ASSIGNMENT.match(line) else split_line(line)
