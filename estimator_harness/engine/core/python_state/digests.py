"""Digests of large data, at a bounded cost. They are equal for equal data in any process."""

import collections
import itertools
import marshal
import math
import sys
import time
import zlib
from typing import Any

import google_crc32c
import numpy as np

from estimator_harness.engine.core.python_state import kinds

FULL_BUDGET = 2**20
"""The number of Python values that a digest reads. A value costs about as much time as 2 kB of an array's memory."""
_QUICK_BUDGET = 2**15
_BYTES_PER_VALUE = 2048
_BLOCK_BYTES = 2**18
_PIECES = 256
_DEPTH = 8
_PAUSE_PER_CHECK = 25


def digest(value: Any, budget: int = FULL_BUDGET) -> int:
    """Returns a checksum of an array, a table or a container. Beyond the budget, it reads evenly spread samples."""
    if kinds.is_a(value, np.ndarray) and not value.dtype.hasobject:
        # Reading all of a mapped file could take minutes.
        return _array_digest(np.asarray(value), (_QUICK_BUDGET if is_mapped(value) else budget) * _BYTES_PER_VALUE)
    if is_table(value):
        columns = [value.index, *(column for _, column in value.items())] if value.ndim == 2 else [value.index, value]
        return digest([digest(_column(column, budget), budget // len(columns) + 1) for column in columns])
    items = value if type(value) is list else _members(value)
    reader = _Reader(budget, len(items))
    size = math.ceil(len(items) / _PIECES)
    for turn in range(_PIECES if items else 0):
        start = turn * 159 % _PIECES * size  # This order spreads any number of pieces evenly.
        if start < len(items):
            reader.read(items[start : start + size], _DEPTH)
    return reader.checksum


def is_table(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and kinds.is_a(value, (pandas.DataFrame, pandas.Series))


def is_mapped(array: Any) -> bool:
    while kinds.is_a(array, np.ndarray):
        array = array.base
    return type(array).__name__ == "mmap"


def is_read_in_full(array: Any) -> bool:
    return bool(array.nbytes <= (_QUICK_BUDGET if is_mapped(array) else FULL_BUDGET) * _BYTES_PER_VALUE)


def row_hashes(array: Any) -> Any:
    """Returns 64 bits for each row of an array, which do not depend on the row's place."""
    row_bytes = array.nbytes // len(array)
    rows_per_block = max(1, _BLOCK_BYTES // row_bytes)
    padded = np.zeros((rows_per_block, math.ceil(row_bytes / 8) * 8), np.uint8)
    weights = np.random.PCG64(0).random_raw(padded.shape[1] // 8) | np.uint64(1)
    hashes = np.empty(len(array), np.uint64)
    for start in range(0, len(array), rows_per_block):
        block = _bytes_of(array[start : start + rows_per_block]).reshape(-1, row_bytes)
        padded[: len(block), :row_bytes] = block
        words = padded[: len(block)].view(np.uint64)
        # Without the shift, changes of the highest bit, such as two signs, would cancel.
        hashes[start : start + len(block)] = (words ^ (words >> np.uint64(31))) @ weights
    return hashes


class Fingerprint:
    """Notices that large data has changed.

    A quick digest, which covers 64 MB of an array, is compared every time. The full one is compared the first time,
    after any change, and otherwise as often as a twenty-fifth of the time allows.
    """

    def __init__(self, value: Any) -> None:
        self._value = value
        self.baseline = digest(value)
        is_small = kinds.is_a(value, np.ndarray) and value.nbytes <= _QUICK_BUDGET * _BYTES_PER_VALUE
        self._quick = None if is_small else digest(value, _QUICK_BUDGET)
        self._next_full_check = 0.0

    def has_changed(self) -> bool:
        start = time.monotonic()
        if self._quick is not None and start < self._next_full_check:
            if digest(self._value, _QUICK_BUDGET) == self._quick:
                return False
            self._quick = None
        if digest(self._value) != self.baseline:
            self._quick = None
            return True
        self._next_full_check = start + _PAUSE_PER_CHECK * (time.monotonic() - start)
        return False


class _Reader:
    """Reads nested values level by level, so that all values of one type take one call."""

    def __init__(self, budget: int, checksum: int) -> None:
        self.budget, self.checksum = budget, checksum

    def read(self, level: list[Any], depth: int) -> None:
        if self.budget <= 0 or not depth:
            return None
        self.budget -= len(level)
        types = set(map(type, level))
        if types <= kinds.ATOMS:
            return self._add(level)
        for kind in sorted(types, key=kinds.full_name):
            self._read_alike(kind, level if len(types) == 1 else [one for one in level if type(one) is kind], depth)
        return None

    def _read_alike(self, kind: Any, values: list[Any], depth: int) -> None:
        if kind in kinds.ATOMS:
            self._add(values)
        elif issubclass(kind, np.ndarray) or is_table(values[0]):
            for value in values:
                if self.budget > 0:
                    self._add([digest(value, self.budget) if value.size else 0])
                    self.budget -= 32 + value.size // 64
        elif issubclass(kind, kinds.CONSTANTS):
            self._add([str(value) for value in values])
        elif not kinds.is_skipped_class(kind) and not callable(values[0]):
            members = values if kind is list or kind is tuple else [_members(value) for value in values]
            self._add(list(map(len, members)))
            self.read(list(itertools.islice(itertools.chain.from_iterable(members), max(self.budget, 0))), depth - 1)

    def _add(self, atoms: list[Any]) -> None:
        content = marshal.dumps(atoms, 2)  # Later versions depend on reference counts. These bytes are never loaded.
        self.checksum = zlib.crc32(content, self.checksum)
        self.budget -= len(content) // 64


def _members(value: Any) -> Any:
    if kinds.is_a(value, np.ndarray):
        return np.asarray(value).ravel().tolist()
    if kinds.is_a(value, dict):
        return [*dict.keys(value), *dict.values(value)]
    for base in (list, tuple, set, frozenset, collections.deque):
        if kinds.is_a(value, base):
            return list(base.__iter__(value))
    slots = getattr(type(value), "__slots__", ())
    return [*(kinds.attributes_of(value) or {}).values(), *(getattr(value, name, None) for name in slots)]


def _column(column: Any, budget: int) -> Any:
    if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
        return column.to_numpy()
    return column.take(np.arange(0, len(column), len(column) * 8 // budget + 1)).tolist()


def _array_digest(array: Any, most_bytes: int) -> int:
    checksum = zlib.crc32(f"{array.dtype.str} {array.shape}".encode())
    if not array.nbytes:
        return checksum
    rows = array.reshape(-1) if array.flags.c_contiguous else array.T if array.flags.f_contiguous else array
    rows_per_block = max(1, _BLOCK_BYTES * len(rows) // rows.nbytes)
    for start in range(0, len(rows), rows_per_block * math.ceil(rows.nbytes / most_bytes)):
        checksum = google_crc32c.extend(checksum, _bytes_of(rows[start : start + rows_per_block]))
    return checksum


def _bytes_of(array: Any) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
