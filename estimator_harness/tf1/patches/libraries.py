"""Patches the places where current libraries break TF1 code in ways that the table of old names cannot fix."""

import ctypes
import functools
import gc
import importlib
import sys
from types import SimpleNamespace
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.compat import is_classic
from estimator_harness.tf1.module_origins import is_called_by_the_user
from estimator_harness.tf1.patches.keras_classes import patch_keras
from estimator_harness.tf1.patches.renamed_variables import restore_by_either_name
from estimator_harness.tf1.removed.dimensions import accept_any_whole_number
from estimator_harness.tf1.removed.libraries.cpuinfo_5 import put_back_old_cpu_keys
from estimator_harness.tf1.removed.libraries.gin_0_3 import accept_gins_old_arguments
from estimator_harness.tf1.removed.libraries.old_protoc import import_old_generated_files
from estimator_harness.tf1.removed.libraries.pandas_0_25 import put_back_old_pandas
from estimator_harness.tf1.removed.name_scopes import pass_over_an_unused_default_name

_FEEDING = "tensorflow_estimator.python.estimator.inputs.queues.feeding_functions"
_OLD_PIPELINE_HINTS = (
    *("autotune", "autotune_algorithm", "autotune_buffers", "autotune_cpu_budget"),
    *("filter_with_random_uniform_fusion", "hoist_random_uniform"),
)
_OLD_ASSERTIONS = {
    "assertAlmostEquals": "assertAlmostEqual",
    "assertEquals": "assertEqual",
    "assertNotEquals": "assertNotEqual",
    "assertRegexpMatches": "assertRegex",
    "assert_": "assertTrue",
}


@functools.cache
def patch_libraries() -> None:
    after_import("absl.flags", _import_absl_logging)
    after_import("absl.logging", _let_scripts_define_log_dir)
    after_import(_FEEDING, _feed_pandas_text)
    after_import("numpy", _put_back_tostring)
    after_import("tensorflow", _accept_old_pipeline_hints)
    after_import("tensorflow", _put_back_auto_shard)
    after_import("tensorflow", accept_any_whole_number)
    after_import("tensorflow", _accept_booleans_in_records)
    after_import("tensorflow", _accept_booleans_in_session_options)
    after_import("tensorflow", _put_back_old_assertions)
    after_import("keras" if is_classic() else "tf_keras", patch_keras)
    after_import("tensorflow", restore_by_either_name)
    after_import("tensorflow", pass_over_an_unused_default_name)
    import_old_generated_files()
    after_import("cpuinfo", put_back_old_cpu_keys)
    after_import("gin.config", accept_gins_old_arguments)
    after_import("pandas", put_back_old_pandas)


def _import_absl_logging(_flags: Any) -> None:
    importlib.import_module("absl.logging")


def _let_scripts_define_log_dir(logging: Any) -> None:
    """Lets a script define `--log_dir`, although importing `absl.flags` has already defined absl's own."""
    logging.FLAGS["log_dir"].allow_override = True


def _feed_pandas_text(feeding: Any) -> None:
    """Converts pandas 3's string type, which TensorFlow does not know, before Estimator's input functions get it."""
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
    """Restores `array.tostring()` for the user's code. A class written in C can gain a method only in this way."""

    def tostring(array: Any) -> Any:
        if not is_called_by_the_user():
            raise AttributeError(f"{type(array).__name__!r} object has no attribute 'tostring'")
        return array.tobytes

    if not hasattr(numpy.ndarray, "tostring"):
        (members,) = gc.get_referents(vars(numpy.ndarray))
        members["tostring"] = property(tostring)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(numpy.ndarray))


def _accept_old_pipeline_hints(tf: Any) -> None:
    """Lets scripts set removed options of `tf.data`, which only ever affected speed, without an error."""
    options = tf.data.experimental.OptimizationOptions
    for name in _OLD_PIPELINE_HINTS:
        setattr(options, name, None)
    options.map_vectorization = property(lambda _: SimpleNamespace(enabled=None))


def _put_back_auto_shard(tf: Any) -> None:
    policies = tf.data.experimental.AutoShardPolicy

    def choose(options: Any, is_on: bool) -> None:
        options.auto_shard_policy = policies.AUTO if is_on else policies.OFF

    auto_shard = property(lambda options: options.auto_shard_policy != policies.OFF, choose)
    tf.data.experimental.DistributeOptions.auto_shard = auto_shard


def _accept_booleans_in_records(tf: Any) -> None:
    """Lets `Int64List` accept booleans, which protobuf 7 refuses."""
    import numpy as np

    construct, booleans = tf.train.Int64List.__init__, (bool, np.bool_)

    def from_booleans_too(message: Any, *, value: Any = None) -> None:
        construct(message, value=None if value is None else [int(v) if type(v) in booleans else v for v in value])

    tf.train.Int64List.__init__ = from_booleans_too


def _accept_booleans_in_session_options(tf: Any) -> None:
    """Lets scripts set `auto_mixed_precision` and `global_jit_level` to True, which protobuf 7 refuses."""
    graph_options = tf.compat.v1.GraphOptions()
    _store_booleans_as_integers(type(graph_options.rewrite_options))
    _store_booleans_as_integers(type(graph_options.optimizer_options))


def _store_booleans_as_integers(kind: Any) -> None:
    store = kind.__setattr__

    def set_field(message: Any, name: str, value: Any) -> None:
        store(message, name, int(value) if isinstance(value, bool) else value)

    kind.__setattr__ = set_field


def _put_back_old_assertions(tf: Any) -> None:
    """Restores the assertion aliases, such as `assertEquals`, that Python 3.12 removed from `unittest`."""
    for old, new in _OLD_ASSERTIONS.items():
        setattr(tf.test.TestCase, old, getattr(tf.test.TestCase, new))
