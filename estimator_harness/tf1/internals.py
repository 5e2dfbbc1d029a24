"""Wraps the few private parts of TensorFlow that the rest of the harness needs."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def without_autograph_within(function: Callable[..., Any]) -> Any:
    """Wraps a function so that AutoGraph does not convert it.

    `do_not_convert` would also turn AutoGraph off for Keras layers, which rely on it.
    """
    import tensorflow as tf

    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx(), convert_by_default=False)


def onednn_is_on() -> bool:
    """Returns whether TensorFlow turned oneDNN on when it was imported, whatever the environment says now."""
    import tensorflow as tf
    from tensorflow.python.util import _pywrap_util_port

    # In TensorFlow 2.15 the Python binding has its own copy of the switch, which reads the environment anew.
    library = Path(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2")
    is_on = getattr(ctypes.CDLL(str(library)), "_ZN10tensorflow12IsMklEnabledEv", None) if library.exists() else None
    if is_on is None:
        return bool(_pywrap_util_port.IsMklEnabled())
    is_on.restype = ctypes.c_bool
    return bool(is_on())


def op_determinism_is_on() -> bool:
    """Returns whether `TF_DETERMINISTIC_OPS` or `enable_op_determinism` has made the GPU kernels deterministic."""
    from tensorflow.python.framework import config

    return bool(config.is_op_determinism_enabled())


def look_for_gpus_if_there_is_no_driver() -> None:
    """Makes TensorFlow log now, and not in its first session, that CUDA cannot start.

    With a driver, the search must wait, because a script may still set `CUDA_VISIBLE_DEVICES`.
    """
    from tensorflow.python import pywrap_tfe

    if not has_a_cuda_driver():
        pywrap_tfe.TF_ListPhysicalDevices()


def has_a_cuda_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def unwrapped(module: ModuleType) -> ModuleType:
    """Returns the real module behind one of TensorFlow's 1.x module wrappers."""
    return getattr(module, "_tfmw_wrapped_module", module)


def parse_tensor_properties(serialized: bytes) -> Any:
    """Parses what Grappler has inferred about a tensor."""
    from tensorflow.core.grappler.costs.op_performance_data_pb2 import OpInfo

    return OpInfo.TensorProperties.FromString(serialized)
