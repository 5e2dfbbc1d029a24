"""Functions and constants as NumPy 1.18 had them."""

import builtins
import functools
import math
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np

__all__ = ["math", "warnings"]

NINF = -math.inf
NZERO = -0.0
PZERO = 0.0


def array(object: Any, dtype: Any = None, copy: Any = True, order: Any = "K", **options: Any) -> Any:
    """Works as in NumPy 1.18: `copy=False` copies only if needed, and ragged rows give an array of objects."""
    if not copy and np.lib.NumpyVersion(np.__version__) >= "2.0.0":
        copy = None
    try:
        return np.array(object, dtype, copy=copy, order=order, **options)
    except ValueError as error:
        if dtype is not None or "inhomogeneous" not in str(error):
            raise
    return np.array(object, "O", order=order, **options)


def asarray(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> Any:
    return array(a, dtype, **{"copy": False, "order": order or "K", **options})


def asanyarray(a: Any, dtype: Any = None, order: Any = None, **options: Any) -> Any:
    return asarray(a, dtype, order, subok=True, **options)


def asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def asscalar(a: Any) -> Any:
    return a.item()


def fromstring(string: Any, dtype: Any = float, count: int = -1, sep: str = "") -> Any:
    if sep:
        return np.fromstring(string, dtype, count, sep=sep)
    return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(np.ravel(ar1), ar2, assume_unique, invert)


def save(file: Any, arr: Any, allow_pickle: bool = True, fix_imports: bool = True) -> None:
    np.save(file, asanyarray(arr), allow_pickle)


def sum(a: Any, *arguments: Any, **options: Any) -> Any:
    return builtins.sum(a) if isinstance(a, Generator) else np.sum(a, *arguments, **options)


class _Casts:
    def __getitem__(self, dtype: Any) -> Callable[[Any], Any]:
        return lambda value: np.asarray(value).astype(dtype)


def _saving_ragged_lists(write: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(write)
    def old(file: Any, *args: Any, **kwds: Any) -> None:
        write(file, *map(asanyarray, args), **{name: asanyarray(value) for name, value in kwds.items()})

    return old


def _taking_any_iterable(join: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(join)
    def old(*arguments: Iterable[Any], **options: Any) -> Any:
        first = [each if isinstance(each, Sequence | np.ndarray) else list(each) for each in arguments[:1]]
        return join(*first, *arguments[1:], **options)

    return old


def _with_renamed_argument(function: Callable[..., Any], old_name: str, new_name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def old(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **{new_name if name == old_name else name: each for name, each in options.items()})

    return old


def reshape(a: Any, newshape: Any = None, order: Any = "C", *, shape: Any = None) -> Any:
    return np.reshape(a, shape if newshape is None else newshape, order=order)


cast = _Casts()
savez, savez_compressed = map(_saving_ragged_lists, (np.savez, np.savez_compressed))
column_stack = _taking_any_iterable(np.column_stack)
dstack = _taking_any_iterable(np.dstack)
hstack = _taking_any_iterable(np.hstack)
stack = _taking_any_iterable(np.stack)
vstack = _taking_any_iterable(np.vstack)
percentile = _with_renamed_argument(np.percentile, "interpolation", "method")
quantile = _with_renamed_argument(np.quantile, "interpolation", "method")
