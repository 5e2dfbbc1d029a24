"""Serializes JSON values, bytes and arrays. Horovod's own object functions would unpickle data from the network."""

import json
from typing import Any

import numpy as np

_KIND = "\0kind"


def pack(value: Any) -> bytes:
    """Serializes a value as one line of JSON, followed by the raw bytes that the JSON refers to."""
    blocks: list[bytes] = []

    def described(part: Any) -> dict[str, Any]:
        if isinstance(part, bytes):
            blocks.append(part)
            return {_KIND: "bytes", "size": len(part)}
        if not isinstance(part, np.ndarray | np.generic):
            raise TypeError(
                f"A {type(part).__name__} cannot be sent to another rank. Use numbers, text, lists or arrays."
            )
        content = part.ravel().tolist() if part.dtype == object else part.tobytes()
        # bfloat16 has a name, but no NumPy type code.
        dtype = part.dtype.name if part.dtype.kind == "V" else part.dtype.str
        return {_KIND: "array", "dtype": dtype, "shape": part.shape, "content": content}

    return b"".join([json.dumps(value, default=described).encode(), b"\n", *blocks])


def unpack(packed: bytes | bytearray) -> Any:
    """Restores a value that `pack` serialized.

    >>> unpack(pack({"a": [1, b"two"], "b": np.arange(3)}))
    {'a': [1, b'two'], 'b': array([0, 1, 2])}
    """
    text_size = packed.index(b"\n")
    blocks = memoryview(packed)[text_size + 1 :]

    def restored(part: dict[str, Any]) -> Any:
        nonlocal blocks
        if part.get(_KIND) == "bytes":
            block, blocks = blocks[: part["size"]], blocks[part["size"] :]
            return bytes(block)
        if part.get(_KIND) == "array":
            dtype, content = np.dtype(part["dtype"]), part["content"]
            flat = np.array(content, object) if dtype.hasobject else np.frombuffer(content, dtype)
            return flat.reshape(part["shape"])[()]
        return part

    return json.loads(packed[:text_size], object_hook=restored)
