"""Mends the places where today's libraries break old code in a way that no name in the table can put right."""

import ctypes
import functools
import gc
import importlib
import sys
from types import SimpleNamespace
from typing import Any

from estimator_harness.import_hooks import after_import
from estimator_harness.tf1.authors import Author, author_of

_FEEDING = "tensorflow_estimator.python.estimator.inputs.queues.feeding_functions"
_OLD_PIPELINE_HINTS = (
    *("autotune", "autotune_algorithm", "autotune_buffers", "autotune_cpu_budget"),
    *("filter_with_random_uniform_fusion", "hoist_random_uniform"),
)


@functools.cache
def mend_libraries() -> None:
    after_import("absl.flags", lambda _: importlib.import_module("absl.logging"))
    after_import("absl.logging", _let_scripts_define_log_dir)
    after_import(_FEEDING, _feed_pandas_text)
    after_import("numpy", _put_back_tostring)
    after_import("tensorflow", _accept_old_pipeline_hints)


def _let_scripts_define_log_dir(logging: Any) -> None:
    """absl's flag of that name exists before the script's, because it is imported with `absl.flags`."""
    logging.FLAGS["log_dir"].allow_override = True


def _feed_pandas_text(feeding: Any) -> None:
    """pandas 3 gives text a type of its own, which TensorFlow does not know."""
    enqueue = feeding._enqueue_data

    @functools.wraps(enqueue)
    def with_numpy_types(data: Any, *arguments: Any, **named: Any) -> Any:
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame):
            text = {name: object for name, kind in data.dtypes.items() if isinstance(kind, pandas.StringDtype)}
            data = data.astype(text).set_axis(pandas.Index(data.index, dtype=data.index.to_numpy().dtype))
        elif pandas and isinstance(data, dict):
            is_of_pandas = pandas.api.types.is_extension_array_dtype
            data = type(data)((name, each.to_numpy() if is_of_pandas(each) else each) for name, each in data.items())
        return enqueue(data, *arguments, **named)

    feeding._enqueue_data = with_numpy_types


def _put_back_tostring(numpy: Any) -> None:
    """Scripts write records with `array.tostring()`. A class written in C takes a method only in this way."""

    def tostring(array: Any) -> Any:
        caller = sys._getframe(1).f_globals
        if author_of(str(caller.get("__name__")), str(caller.get("__file__"))) is not Author.USER:
            raise AttributeError(f"{type(array).__name__!r} object has no attribute 'tostring'")
        return array.tobytes

    if not hasattr(numpy.ndarray, "tostring"):
        (members,) = gc.get_referents(vars(numpy.ndarray))
        members["tostring"] = property(tostring)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(numpy.ndarray))


def _accept_old_pipeline_hints(tf: Any) -> None:
    """These options of `tf.data` only ever changed its speed. Setting one that does not exist is an error."""
    options = tf.data.experimental.OptimizationOptions
    for name in _OLD_PIPELINE_HINTS:
        setattr(options, name, None)
    options.map_vectorization = property(lambda _: SimpleNamespace(enabled=None))
