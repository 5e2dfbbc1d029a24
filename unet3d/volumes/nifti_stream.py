"""Decompresses a NIfTI file, and checks its header before any memory is spent on the voxels."""

import gzip
import hashlib
import io
import math
import zlib
from collections.abc import Sequence
from typing import Any

import nibabel

from estimator_harness import AnyPath, BadFiles

MAX_VOXELS = 2**31
"""The maximum number of voxels in a file, over all its channels. That many need 8 GiB as float32."""
MAX_OTHER_BYTES = 2**26
"""The maximum number of bytes before a file's voxels, and also after them."""

_HEADER_BYTES = 544  # NIfTI-2's header, which is the longer one.
_CHUNK_BYTES = 2**24


def open_image(path: AnyPath) -> tuple[Any, str]:
    """Returns NiBabel's image and the digest of the decompressed file.

    Compression is detected from the content, because a file's extension is often wrong.
    """
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise BadFiles(f"{path} cannot be read: {error.strerror}") from None
    stream = gzip.GzipFile(fileobj=io.BytesIO(stored)) if stored.startswith(b"\x1f\x8b") else io.BytesIO(stored)
    try:
        start = stream.read(_HEADER_BYTES)
        kind = _image_class(start, path)
        size = _claimed_size(kind.header_class(start[: kind.header_class.sizeof_hdr]), path)
        content = _read_at_most(stream, start, size + MAX_OTHER_BYTES + 1)
        if len(content) < size:
            raise BadFiles(f"{path} is cut short: it has fewer voxels than its header says")
        if len(content) > size + MAX_OTHER_BYTES:
            raise BadFiles(f"{path} has over {MAX_OTHER_BYTES >> 20} MiB of further data behind its voxels")
        return kind.from_bytes(content), hashlib.sha256(content).hexdigest()
    except (OSError, EOFError, zlib.error):
        raise BadFiles(f"{path} is damaged or cut short, and cannot be decompressed") from None
    except (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError, ValueError) as error:
        raise BadFiles(f"{path} has a damaged header ({error})") from None


def shape_text(shape: Sequence[float]) -> str:
    return "x".join(f"{side:g}" for side in shape)


def _image_class(start: bytes, path: AnyPath) -> Any:
    if start[4:7] == b"n+2":
        return nibabel.Nifti2Image
    if start[344:347] == b"n+1":
        return nibabel.Nifti1Image
    raise BadFiles(f"{path} is not a NIfTI file" if start else f"{path} is empty")


def _claimed_size(header: Any, path: AnyPath) -> int:
    """Returns the number of bytes up to the end of the voxels."""
    shape, dtype, offset = header.get_data_shape(), header.get_data_dtype(), float(header["vox_offset"])
    if dtype.kind not in "iuf":
        raise BadFiles(f"{path} holds {header.get_value_label('datatype')} voxels, and not real numbers")
    if sum(side > 1 for side in shape[3:]) > 1 or not all(side > 0 for side in shape):
        raise BadFiles(f"{path} has the shape {shape_text(shape)}, and not three axes with or without channels")
    if math.prod(shape) > MAX_VOXELS:
        raise BadFiles(f"{path} has {shape_text(shape)} voxels by its header, and the limit is {MAX_VOXELS:,}")
    if not 0 <= offset <= MAX_OTHER_BYTES:
        raise BadFiles(f"{path} has a damaged header (its voxels would start at byte {offset:g})")
    return int(offset + math.prod(shape) * dtype.itemsize)


def _read_at_most(stream: io.BufferedIOBase, start: bytes, most: int) -> bytes:
    """Returns `start` and the rest of the stream, up to `most` bytes in all.

    The stream is read in chunks, because a single read would reserve all the memory that the header claims.
    """
    content = io.BytesIO()
    content.write(start)
    while chunk := stream.read(min(_CHUNK_BYTES, most - content.tell())):
        content.write(chunk)
    return content.getvalue()
