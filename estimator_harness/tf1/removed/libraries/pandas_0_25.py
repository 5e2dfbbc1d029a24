"""Gives pandas back the methods and arguments that scripts of 2019 prepare their data with."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from estimator_harness.tf1.module_origins import is_called_by_the_user

_Function = Callable[..., Any]


def put_back_old_pandas(pandas: Any) -> None:
    """Restores pandas' removed methods and arguments.

    The only change to calls that work today is the result type of `get_dummies`, and only the user's code sees it.
    """
    for kind in (pandas.DataFrame, pandas.Series):
        kind.as_matrix = kind.get_values = _as_matrix
        kind.append = _append
        kind.iteritems = kind.items
        kind.fillna = _filling_by_method(kind.fillna)
        kind.drop = _with_positional_axis(kind.drop, place=2)
    if not hasattr(pandas.DataFrame, "applymap"):
        pandas.DataFrame.applymap = pandas.DataFrame.map
    pandas.concat = _with_positional_axis(pandas.concat, place=1)
    pandas.read_csv, pandas.read_table = map(_with_old_reading_options, (pandas.read_csv, pandas.read_table))
    pandas.get_dummies = _giving_numbers(pandas.get_dummies)


def _as_matrix(data: Any, columns: Any = None) -> Any:
    return (data if columns is None else data[list(columns)]).to_numpy(copy=True)


def _append(
    data: Any, other: Any, ignore_index: bool = False, verify_integrity: bool = False, sort: bool | None = None
) -> Any:
    pandas = sys.modules["pandas"]
    parts = other if isinstance(other, list | tuple) else [other]
    if isinstance(data, pandas.DataFrame) and not all(isinstance(part, pandas.DataFrame) for part in parts):
        parts = [pandas.DataFrame(parts)]
    return pandas.concat([data, *parts], ignore_index=ignore_index, verify_integrity=verify_integrity, sort=bool(sort))


def _filling_by_method(fillna: _Function) -> _Function:
    @functools.wraps(fillna)
    def old(data: Any, *arguments: Any, method: str | None = None, **named: Any) -> Any:
        if method is None:
            return fillna(data, *arguments, **named)
        return {"ffill": data.ffill, "pad": data.ffill, "bfill": data.bfill, "backfill": data.bfill}[method](**named)

    return old


def _with_positional_axis(function: _Function, place: int) -> _Function:
    @functools.wraps(function)
    def old(*arguments: Any, **named: Any) -> Any:
        if len(arguments) == place + 1:
            return function(*arguments[:place], axis=arguments[place], **named)
        return function(*arguments, **named)

    return old


def _with_old_reading_options(read: _Function) -> _Function:
    @functools.wraps(read)
    def old(
        *arguments: Any,
        delim_whitespace: bool = False,
        error_bad_lines: bool = True,
        warn_bad_lines: bool = True,
        squeeze: bool = False,
        **named: Any,
    ) -> Any:
        if len(arguments) == 2:
            named["sep"] = arguments[1]
            arguments = arguments[:1]
        if delim_whitespace:
            named["sep"] = r"\s+"
        if not error_bad_lines:
            named["on_bad_lines"] = "warn" if warn_bad_lines else "skip"
        table = read(*arguments, **named)
        return table.squeeze("columns") if squeeze else table

    return old


def _giving_numbers(get_dummies: _Function) -> _Function:
    """Makes `get_dummies` return numbers. Booleans beside numbers give an object array, which TensorFlow refuses."""

    @functools.wraps(get_dummies)
    def old(*arguments: Any, **named: Any) -> Any:
        if is_called_by_the_user():
            named.setdefault("dtype", "uint8")
        return get_dummies(*arguments, **named)

    return old
