"""Reads the BraTS TFRecord files of NVIDIA's UNet3D.

A record is 45 MB, so a crop is read directly from its offset in the file.
"""

import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import AnyPath, BadFiles, BadRecord, UsageError, check_all, read_example
from unet3d.unet import brats
from unet3d.volumes.cached_results import cached_json
from unet3d.volumes.cases import Case
from unet3d.volumes.geometry import Array
from unet3d.volumes.options import is_orientation

CHANNELS = CLASSES = 4
SHAPE_KEY = "shape"
"""The feature that holds the volume's shape. A record of the usual BraTS shape omits it."""
ORIENTATION_KEY = "orientation"
"""The feature that holds the volume's axis codes. Records from NVIDIA's converter omit it."""


class _Entry(NamedTuple):
    """The index entry of one record: where its arrays lie in the file, and what is known about them."""

    shape: list[int]
    image_offset: int
    label_offset: int
    mean: list[float]
    deviation: list[float]
    digest: str
    image_digest: str
    orientation: str | None


def cases_by_file(paths: Sequence[AnyPath]) -> tuple[list[list[Case]], str | None]:
    """Returns the cases of each record file, and the orientation that the records state, if any."""
    orientations: set[str] = set()

    def cases_in(path: AnyPath) -> list[Case]:
        entries = [_Entry(*entry) for entry in cached_json([path], "BraTS index 2", lambda: _index(path))]
        orientations.update(entry.orientation for entry in entries if entry.orientation)
        return [
            Case(
                f"{path.name}:{number}",
                entry.digest,
                functools.partial(_open, path, entry),
                functools.partial(brats.z_scored, mean=entry.mean, deviation=entry.deviation),
                has_own_name=False,
                image_digest=entry.image_digest,
            )
            for number, entry in enumerate(entries)
        ]

    groups = check_all(paths, cases_in, "record files", shown=None)
    if len(orientations) > 1:
        raise UsageError(
            f"The records in {paths[0].parent} have the orientations {', '.join(sorted(orientations))}. "
            "Convert all patients with one `prepare brats`, which gives them one orientation."
        )
    return groups, next(iter(orientations), None)


def _open(path: AnyPath, entry: _Entry) -> tuple[Array, Array]:
    def bytes_at(offset: int, shape: tuple[int, ...]) -> Array:
        if isinstance(path, Path):
            return np.memmap(path, np.uint8, "r", offset, shape)
        with path.open("rb") as file:
            file.seek(offset)
            return np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)

    return bytes_at(entry.image_offset, (*entry.shape, CHANNELS)), bytes_at(entry.label_offset, tuple(entry.shape))


def _index(path: AnyPath) -> list[_Entry]:
    entries: list[_Entry] = []
    size = path.stat().st_size
    with path.open("rb") as file:
        while (start := file.tell()) < size:
            try:
                features = read_example(file)
                length = file.tell() - start
                file.seek(start)
                entries.append(_entry(features, file.read(length), start))
            except BadRecord as error:
                raise BadFiles(f"{path}, record {len(entries) + 1}, cannot be read: {error}") from None
    if not entries:
        raise BadFiles(f"{path} is empty")
    return entries


def _entry(features: Mapping[str, Sequence[Any]], record: bytes, start: int) -> _Entry:
    shape = list(features.get(SHAPE_KEY, brats.SHAPE))
    match [[*features.get(key, ())] for key in ("X", "Y", "mean", "stdev")]:
        case [[bytes(image)], [bytes(labels)], [float(), _, _, _] as mean, [float(), _, _, _] as deviation]:
            pass
        case _:
            raise BadRecord("it needs one bytes value each in X and Y, and four floats each in mean and stdev")
    if len(shape) != 3 or (len(image), len(labels)) != (CHANNELS * math.prod(shape), math.prod(shape)):
        raise BadRecord(f"X and Y have {len(image)} and {len(labels)} bytes, which is not a volume of {shape} voxels")
    if (highest := np.frombuffer(labels, np.uint8).max()) >= CLASSES:
        raise BadRecord(f"it has the label {highest}, and the classes are 0 to {CLASSES - 1}")
    # NVIDIA's converter stores NaN as the statistics of an empty channel, and they are never used.
    is_empty = [not np.frombuffer(image, np.uint8)[channel::CHANNELS].any() for channel in range(CHANNELS)]
    if not np.isfinite([mean, deviation]).all(where=np.logical_not(is_empty)):
        raise BadRecord("its mean or stdev is not finite")
    mean, deviation = np.where(is_empty, [[0], [1]], [mean, deviation]).tolist()
    digest = hashlib.sha256(image + labels + repr((shape, mean, deviation)).encode()).hexdigest()
    offsets = start + _offset_of(image, record), start + _offset_of(labels, record)
    return _Entry(shape, *offsets, mean, deviation, digest, hashlib.sha256(image).hexdigest(), _orientation(features))


def _orientation(features: Mapping[str, Sequence[Any]]) -> str | None:
    match [*features.get(ORIENTATION_KEY, ())]:
        case [bytes(codes)] if codes.isascii() and is_orientation(codes.decode()):
            return codes.decode()
    return None


def _offset_of(value: bytes, record: bytes) -> int:
    """Returns the offset of a bytes value in a serialized record.

    The search looks for the length prefix that protobuf writes, because finding megabytes of zeros among zeros is slow.
    """
    length, prefix = len(value), b"\n"
    while length >= 128:
        length, prefix = length >> 7, prefix + bytes([length & 127 | 128])
    prefix += bytes([length])
    place = record.index(prefix)
    while not record.startswith(value, place + len(prefix)):
        place = record.index(prefix, place + 1)
    return place + len(prefix)
