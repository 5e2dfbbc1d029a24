"""Loads a pickle from a stranger, without running any of its code."""

import io
import pickle
import re
from typing import Any

import numpy as np


def load_plain(content: bytes) -> Any:
    """Tuples and NumPy arrays come back as flat lists, and NumPy scalars as numbers."""
    return _built(_PlainUnpickler(io.BytesIO(content)).load())


class _Parts:
    """Stands in for NumPy's own constructors, which would trust whatever layout and objects the file claims."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Parts):
    def decode(self, content: bytes) -> Any:
        if not re.fullmatch("[iuf][1248]", self.arguments[0]):
            raise pickle.UnpicklingError(f"it holds NumPy values of type {self.arguments[0]}, which are not numbers")
        return np.frombuffer(content, np.dtype(self.arguments[0]).newbyteorder(self.state[1])).tolist()


class _Scalar(_Parts):
    pass


class _Array(_Parts):
    pass


class _Buffer(_Parts):
    pass


def _built(value: Any) -> Any:
    match value:
        case _Scalar(arguments=(_Dtype() as dtype, content)):
            return dtype.decode(content)[0]
        case _Array(state=(_, _, _Dtype() as dtype, _, content)) | _Buffer(arguments=(content, _Dtype() as dtype, *_)):
            return dtype.decode(content)
        case list() | tuple():
            return list(map(_built, value))
        case dict():
            return {key: _built(item) for key, item in value.items()}
    return value


class _PlainUnpickler(pickle.Unpickler):
    """Admits containers, numbers, text and numeric NumPy values. Nothing that the file names is imported."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "dtype": _Dtype,
            "scalar": _Scalar,
            "_reconstruct": _Array,
            "ndarray": _Parts,
            "_frombuffer": _Buffer,
        }
        if re.fullmatch(r"numpy(\._?core\.(multiarray|numeric))?", module) and name in stand_ins:
            return stand_ins[name]
        if (module, name) == ("_codecs", "encode"):  # How protocol 2 writes bytes.
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it would call {module}.{name}, and only plain data is admitted")
