"""Stored values come back with their types and bits, and damage is noticed."""

import collections
import struct

import ml_dtypes
import numpy as np
import pytest

from estimator_harness.run_folder.storage import plain_data

NAN_WITH_PAYLOAD = struct.unpack("<d", bytes.fromhex("0100000000f8ffff"))[0]

VALUES = [
    [None, True, 1, 1.0, -0.0, NAN_WITH_PAYLOAD, float("-inf"), 1 + 2j, -(7**6000)],
    ["é", "\ud83d\ude00", b"\0\xff", bytearray(b"a"), "list", ["int", "0x1"]],
    {"b": (), (1, b"k"): [], None: {3}, 2.5: frozenset("a"), "a": collections.OrderedDict(z=1, y=2)},
    [[0.1] * 20 + [NAN_WITH_PAYLOAD], tuple(range(20)), [10**5000] * 20, ["a"] * 20, [True] * 20, [1, 1.0] * 10],
    [np.float32(0.1), np.float64(0.1), np.bool_(True), np.int8(-3), np.str_(""), np.bytes_(b"a"), np.str_("b")],
    [np.array(3), np.zeros((0, 4), "f2"), np.arange(6).reshape(2, 3).T, np.arange(9, dtype=">i2")[::2]],
    [np.array(["a", "bc"]), np.array(["2020-01-02"], "M8[D]"), np.ones(2, [("a", "i1"), ("b", "f4", (2,))])],
    [np.array([[b"a\0", b""]], object), np.array([[1], [2, 3]], object), np.array(b"x", object)],
    [np.array([1.5, 3], ml_dtypes.bfloat16), ml_dtypes.bfloat16(2)],
]


def spelled_out(value):
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.shape, spelled_out(value.tolist())
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple | dict):
        return type(value), [spelled_out(item) for item in (value.items() if isinstance(value, dict) else value)]
    return type(value), struct.pack("d", value) if isinstance(value, float) else value


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_values_keep_their_types_and_bits(value):
    assert spelled_out(plain_data.decode(plain_data.encode(value))) == spelled_out(value)


def test_a_decoded_array_can_be_changed():
    assert plain_data.decode(plain_data.encode(np.arange(3))).flags.writeable


def test_other_values_are_refused():
    loop = []
    loop.append(loop)
    pair = collections.namedtuple("Pair", "a b")(1, 2)
    for value in (object(), {"a": print}, pair, loop, np.ma.array([1]), np.array([object()])):
        with pytest.raises(plain_data.NotPlain):
            plain_data.encode(value)


def test_any_changed_missing_or_added_byte_is_noticed():
    encoded = plain_data.encode({"a": np.arange(3), "b": b"xyz"})
    flipped = [encoded[:at] + bytes([encoded[at] ^ 1]) + encoded[at + 1 :] for at in range(len(encoded))]
    for damaged in [*flipped, *(encoded[:size] for size in range(len(encoded))), encoded + b"\0"]:
        with pytest.raises(plain_data.Damaged):
            plain_data.decode(damaged)
