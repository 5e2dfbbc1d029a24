"""CSV tables that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    r"""Returns the rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> csv_text([["=1+1", "-0.5", "a,b", -2]])
    '\'=1+1,-0.5,"a,b",-2\n'
    """
    text = io.StringIO()
    for row in rows:
        # With its own line end, "\r\n", the writer quotes a cell that holds either character.
        csv.writer(line := io.StringIO()).writerow(map(_as_inert, row))
        text.write(line.getvalue().removesuffix("\r\n") + "\n")
    return text.getvalue()


def _as_inert(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
