"""Loads the kernels into TensorFlow, and answers its calls to rewrite a graph."""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_harness.hardware.cpu_kernels import building
from estimator_harness.hardware.cpu_kernels.nodes import MARK, Graph, Sides
from estimator_harness.hardware.cpu_kernels.rewriting import rewrite
from estimator_harness.tf1.internals import parse_tensor_properties


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("release", c_void_p))


_callbacks: list[object] = []
"""Keeps the callback alive once the library has it."""


def load(instructions: str) -> None:
    """Registers the kernels and their graph optimizer. TensorFlow allows that once, so later calls do nothing."""
    if _callbacks:
        return
    path = str(building.library_path(instructions))
    library = ctypes.CDLL(path)

    def answer(data: int, size: int, item: int, result: int) -> None:
        rewritten = _rewritten(ctypes.string_at(data, size), c_void_p(item))
        library.answer(c_void_p(result), rewritten, c_size_t(len(rewritten)))

    _callbacks.append(callback := ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p, c_void_p)(answer))
    library.start.restype = c_char_p
    if missing := library.start(c_void_p(_tensorflow()._handle), MARK.encode(), callback):
        raise OSError(f"this TensorFlow has no {missing.decode()}")
    _checked("TF_LoadPluggableDeviceLibrary", path.encode(errors="surrogateescape"))


def _rewritten(serialized: bytes, item: c_void_p) -> bytes:
    definition = tf.compat.v1.GraphDef.FromString(serialized)
    properties = _new("TF_NewGraphProperties", item)
    try:
        with contextlib.suppress(OSError):  # All shapes then count as unknown, as in Grappler's own passes.
            _checked("TF_InferStatically", properties, *map(ctypes.c_bool, (True, False, False, False)))
        rewrite(Graph(definition, _preserved(item), functools.partial(_shapes, properties)))
    finally:
        _tensorflow().TF_DeleteGraphProperties(properties)
    return bytes(definition.SerializeToString())


def _preserved(item: c_void_p) -> set[str]:
    """Returns the names of the nodes that the session feeds, fetches or runs."""
    count, size = c_int(), c_size_t()
    _checked("TF_GetNodesToPreserveListSize", item, byref(count), byref(size))
    starts, sizes, storage = (c_void_p * count.value)(), (c_size_t * count.value)(), (ctypes.c_char * size.value)()
    _checked("TF_GetNodesToPreserveList", item, starts, sizes, count, storage, size)
    return {ctypes.string_at(start, length).decode() for start, length in zip(starts, sizes, strict=True)}


def _shapes(properties: c_void_p, name: str) -> list[Sides | None]:
    """Returns the static shapes of a node's outputs."""
    count = c_int()
    _checked("TF_GetOutputPropertiesListSize", properties, name.encode(), byref(count))
    buffers = [_Buffer() for _ in range(count.value)]
    pointers = (c_void_p * count.value)(*map(ctypes.addressof, buffers))
    _checked("TF_GetOutputPropertiesList", properties, name.encode(), pointers, count)
    shapes = []
    for buffer in buffers:
        shapes.append(parse_tensor_properties(ctypes.string_at(buffer.data, buffer.size)).shape)
        ctypes.CFUNCTYPE(None, c_void_p, c_size_t)(buffer.release)(buffer.data, buffer.size)
    return [None if each.unknown_rank else tuple(max(-1, side.size) for side in each.dim) for each in shapes]


@functools.cache
def _tensorflow() -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(tf.sysconfig.get_lib(), "libtensorflow_cc.so.2")))


def _new(name: str, *arguments: Any) -> c_void_p:
    function: Callable[..., int] = getattr(_tensorflow(), name)
    function.restype = c_void_p  # type: ignore[attr-defined]
    return c_void_p(function(*arguments))


def _checked(name: str, *arguments: Any) -> None:
    """Calls a function of TensorFlow's C interface whose last argument is a status."""
    status = _new("TF_NewStatus")
    try:
        getattr(_tensorflow(), name)(*arguments, status)
        if _tensorflow().TF_GetCode(status):
            raise OSError(f"{name} failed: {ctypes.string_at(_new('TF_Message', status)).decode()}")
    finally:
        _tensorflow().TF_DeleteStatus(status)
