"""Makes NumPy and TensorFlow graphs work together as they did with NumPy 1.18."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from estimator_harness.tf1.removed.libraries import numpy_1

_KINDS_OF_NUMBER = (np.floating, np.integer)


def py_func(func: Callable[..., Any], inp: Any, Tout: Any, stateful: bool = True, name: str | None = None) -> Any:
    """Gives results their declared width, because NumPy 2 chooses another where a scalar meets an array."""
    import tensorflow.compat.v1 as tf

    dtypes = [tf.as_dtype(each).as_numpy_dtype for each in tf.nest.flatten(Tout)]

    def with_declared_widths(*arguments: Any) -> Any:
        results = func(*arguments)
        results = results if isinstance(results, list | tuple) else [results]
        return [*map(_as_wide_as, dtypes, results), *results[len(dtypes) :]]

    return tf.py_func(with_declared_widths if dtypes else func, inp, Tout, stateful, name)


def _as_wide_as(dtype: Any, result: Any) -> Any:
    if not isinstance(result, np.ndarray | np.generic):
        return result
    is_alike = any(np.issubdtype(dtype, kind) and np.issubdtype(result.dtype, kind) for kind in _KINDS_OF_NUMBER)
    return result.astype(dtype, copy=False) if is_alike else result


def _taking_tensors(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a NumPy reduction take a list of tensors, and combine them with their own operators as 1.18 did."""

    @functools.wraps(reduce, assigned=["__name__", "__qualname__", "__doc__"])
    def old(a: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(a, list | tuple) and _holds_a_symbolic_tensor(a):
            a = np.fromiter(a, object)
        return reduce(a, *arguments, **options)

    return old


def _holds_a_symbolic_tensor(values: list[Any] | tuple[Any, ...]) -> bool:
    is_symbolic = getattr(sys.modules.get("tensorflow"), "is_symbolic_tensor", None)
    return is_symbolic is not None and any(map(is_symbolic, values))


prod = _taking_tensors(np.prod)
sum = _taking_tensors(numpy_1.sum)
