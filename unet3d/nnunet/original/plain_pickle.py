"""Loads an untrusted pickle without running any code that the pickle names."""

import io
import pickle
import re
from typing import Any

import numpy as np


def load_plain(content: bytes) -> Any:
    """Returns the pickle's content. Tuples become lists, NumPy arrays flat lists, and NumPy scalars numbers."""
    return _to_plain(_PlainUnpickler(io.BytesIO(content)).load())


class _Placeholder:
    """A stand-in for NumPy's constructors, which would trust whatever layout and objects the file claims."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Placeholder):
    def decode(self, content: bytes) -> Any:
        if not re.fullmatch("[iuf][1248]", self.arguments[0]):
            raise pickle.UnpicklingError(f"it holds NumPy values of type {self.arguments[0]}, which are not numbers")
        return np.frombuffer(content, np.dtype(self.arguments[0]).newbyteorder(self.state[1])).tolist()


class _Scalar(_Placeholder):
    pass


class _Array(_Placeholder):
    pass


class _Buffer(_Placeholder):
    pass


def _to_plain(value: Any) -> Any:
    """Replaces the placeholders in a loaded value by lists and numbers."""
    match value:
        case _Scalar(arguments=(_Dtype() as dtype, content)):
            return dtype.decode(content)[0]
        case _Array(state=(_, _, _Dtype() as dtype, _, content)) | _Buffer(arguments=(content, _Dtype() as dtype, *_)):
            return dtype.decode(content)
        case list() | tuple():
            return list(map(_to_plain, value))
        case dict():
            return {key: _to_plain(item) for key, item in value.items()}
    return value


class _PlainUnpickler(pickle.Unpickler):
    """Admits containers, numbers, text and numeric NumPy values. Nothing that the file names is imported."""

    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "dtype": _Dtype,
            "scalar": _Scalar,
            "_reconstruct": _Array,
            "ndarray": _Placeholder,
            "_frombuffer": _Buffer,
        }
        if re.fullmatch(r"numpy(\._?core\.(multiarray|numeric))?", module) and name in stand_ins:
            return stand_ins[name]
        if (module, name) == ("_codecs", "encode"):  # Protocol 2 writes bytes as a call of this function.
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it would call {module}.{name}, and only plain data is admitted")
