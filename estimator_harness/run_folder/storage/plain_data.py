"""Stores plain Python and NumPy values with their exact types and bits. Unlike a pickle, reading them runs no code.

The bytes are a header with a checksum, a tree in JSON, and the raw blocks to which the tree refers, in order. In the
tree, a JSON list is a tag followed by the parts of a value, and anything else stands for itself.
"""

import array
import importlib
import json
import math
import struct
import sys
import zlib
from collections import OrderedDict
from collections.abc import Collection, Iterable
from typing import Any

_SIGNATURE = b"plain-1\n"
_HEADER = struct.Struct("<8sIQ")  # The signature, the checksum of all that follows the header, and the tree's size.
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict)}
_LARGE_INTEGER = 2**64  # Python refuses to write very large integers in decimal.


class NotPlain(ValueError):
    """A value is or holds something that `encode` cannot store."""


class Damaged(ValueError):
    """Some bytes are not what `encode` returned."""


def encode(value: Any) -> bytes:
    """Returns the bytes from which `decode` makes an equal value of the same types.

    Plain values are None, numbers, text, bytes, NumPy's arrays and scalars, and lists, tuples, sets, dicts and
    `OrderedDict`s of plain values. Their subclasses, such as named tuples, raise `NotPlain`.
    """
    writer = _Writer()
    try:
        tree = json.dumps(writer.describe(value), ensure_ascii=False, separators=(",", ":"))
    except RecursionError:
        raise NotPlain("The value contains itself, or is nested too deeply.") from None
    parts = [tree.encode(errors="surrogatepass"), *writer.blocks]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_HEADER.pack(_SIGNATURE, checksum, len(parts[0])), *parts])


def decode(encoded: bytes) -> Any:
    """Returns the value that `encode` stored, or raises `Damaged`. Arrays are writable copies.

    >>> decode(encode({(1, "a"): [b"two", float("inf")]}))
    {(1, 'a'): [b'two', inf]}
    """
    if len(encoded) < _HEADER.size or not encoded.startswith(_SIGNATURE):
        raise Damaged("The data does not start as stored values do.")
    _, checksum, tree_size = _HEADER.unpack_from(encoded)
    body = memoryview(encoded)[_HEADER.size :]
    if tree_size > len(body) or zlib.crc32(body) != checksum:
        raise Damaged("The data does not match its checksum.")
    try:
        reader = _Reader(body[tree_size:])
        value = reader.build(json.loads(str(body[:tree_size], "utf-8", "surrogatepass")))
    except (ValueError, TypeError, LookupError, ImportError, RecursionError, struct.error) as error:
        raise Damaged(f"The data cannot be read: {error}") from error
    if reader.rest:
        raise Damaged("The data is longer than the values in it.")
    return value


class _Writer:
    def __init__(self) -> None:
        self.blocks: list[Any] = []

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is str or kind is bool:
            return value
        if kind is int:
            return value if abs(value) < _LARGE_INTEGER else ["int", hex(value)]
        if kind is float:
            return value if math.isfinite(value) else ["float", struct.pack("<d", value).hex()]
        if kind is complex:
            return ["complex", self.describe(value.real), self.describe(value.imag)]
        if kind is bytes or kind is bytearray:
            return [kind.__name__, self._add(value)]
        if _COLLECTIONS.get(kind.__name__) is kind:
            return [kind.__name__, self._items(value)]
        if _MAPPINGS.get(kind.__name__) is kind:
            return [kind.__name__, self._items(value.keys()), self._items(value.values())]
        np = sys.modules.get("numpy")
        if np and (kind is np.str_ or kind is np.bytes_):
            return [kind.__name__, self.describe(value[:])]
        if np and kind is np.ndarray:
            return self._array(value)
        if np and isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))]
        raise NotPlain(f"A value of the type {kind.__qualname__} cannot be stored.")

    def _add(self, block: Any) -> int:
        self.blocks.append(block)
        return len(block)

    def _items(self, items: Collection[Any]) -> Any:
        """Describes a sequence as a list, or as the size of a block of floats. A long one is handled in bulk."""
        if len(items) > 16:
            kinds = set(map(type, items))
            if kinds == {float}:
                return self._add(array.array("d", items).tobytes())
            if kinds == {str} or (kinds == {int} and max(map(abs, items)) < _LARGE_INTEGER):
                return list(items)
        return [self.describe(item) for item in items]

    def _array(self, value: Any) -> list[Any]:
        if value.dtype == object:
            return ["objects", value.shape, self._items(value.ravel().tolist())]
        if value.dtype.hasobject or value.dtype.kind == "T":
            raise NotPlain(f"An array of the type {value.dtype} cannot be stored.")
        order = "F" if value.flags.fnc else "C"
        content = value.ravel(order).view("u1") if value.nbytes else b""
        return ["array", self._dtype(value.dtype), value.shape, order, self._add(content)]

    def _dtype(self, dtype: Any) -> Any:
        if dtype.type.__module__.startswith("ml_dtypes"):  # Such as bfloat16, which has no type code in NumPy.
            return ["ml_dtype", dtype.name]
        return ["dtype", self.describe(dtype.descr if dtype.names else dtype.str)]


class _Reader:
    def __init__(self, blocks: memoryview) -> None:
        self.rest = blocks

    def build(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        match node:
            case [tag, items] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](self._items(items))
            case [tag, keys, values] if tag in _MAPPINGS:
                return _MAPPINGS[tag](zip(self._items(keys), self._items(values), strict=True))
            case ["int", digits]:
                return int(digits, 16)
            case ["float", bits]:
                return struct.unpack("<d", bytes.fromhex(bits))[0]
            case ["complex", real, imaginary]:
                return complex(self.build(real), self.build(imaginary))
            case ["bytes", size]:
                return bytes(self._take(size))
            case ["bytearray", size]:
                return bytearray(self._take(size))
        return self._numpy(node)

    def _numpy(self, node: list[Any]) -> Any:
        import numpy as np

        match node:
            case ["str_" | "bytes_" as name, text]:
                return getattr(np, name)(self.build(text))
            case ["scalar", content]:
                return self.build(content)[()]
            case ["objects", shape, items]:
                return np.fromiter(self._items(items), object, math.prod(shape)).reshape(shape)
            case ["dtype", description]:
                return np.lib.format.descr_to_dtype(self.build(description))  # type: ignore[no-untyped-call]
            case ["ml_dtype", name]:
                importlib.import_module("ml_dtypes")
                return np.dtype(name)
            case ["array", dtype, shape, order, size]:
                if not size:
                    return np.zeros(shape, self.build(dtype))
                return np.frombuffer(self._take(size), self.build(dtype)).copy().reshape(shape, order=order)
        raise ValueError(f"the tag {node[:1]} is unknown.")

    def _items(self, items: Any) -> Iterable[Any]:
        if type(items) is int:
            return self._take(items).cast("d").tolist()
        return [self.build(item) if type(item) is list else item for item in items]

    def _take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.rest):
            raise ValueError("a block is cut short.")
        block, self.rest = self.rest[:size], self.rest[size:]
        return block
