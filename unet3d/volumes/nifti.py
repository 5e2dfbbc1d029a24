"""Reads NIfTI files of every usual kind, and writes masks that lie exactly on them."""

import dataclasses
import gzip
import hashlib
import logging
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import nibabel
import numpy as np

from estimator_harness import AnyPath, BadFiles
from unet3d.volumes.geometry import Array

_SUFFIX = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)
_LABEL_TOLERANCE = 0.01  # A label that was saved with a scale factor comes back a little off.
_DIRECTION_TOLERANCE = 0.02  # About one degree.
_METRE, _MICRON = 1, 3  # The codes in xyzt_units.

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # It reports each header field that it mends.


@dataclass(frozen=True)
class Volume:
    voxels: Array
    """float32 of shape (X, Y, Z, channels), with the file's scaling applied."""
    image: Any
    """NiBabel's, for its header and affine."""
    digest: str
    not_finite: int
    """How many voxels were NaN or infinite, and are 0 here."""
    spacing: tuple[float, ...]
    """In millimetres."""
    orientation: str | None
    """Such as RAS, unless the header does not say."""

    def turned_to(self, wanted: str | None) -> "Volume":
        """`image` stays that of the file."""
        if not (self.orientation and wanted):
            return self
        voxels = turned(self.voxels, self.orientation, wanted)
        spacing = reordered(self.spacing, self.orientation, wanted)
        return dataclasses.replace(self, voxels=voxels, spacing=spacing, orientation=wanted)


def is_nifti(name: str) -> bool:
    """macOS leaves a `._` file beside each real one."""
    return not name.startswith(".") and _SUFFIX.search(name) is not None


def case_name(path: AnyPath) -> str:
    return _SUFFIX.sub("", path.name)


def nifti_named(folder: AnyPath, name: str) -> AnyPath:
    """The file of that case, compressed or not. If there is none, the usual name."""
    paths = [folder / f"{name}.nii.gz", folder / f"{name}.nii"]
    return next((path for path in paths if path.is_file()), paths[0])


def read_volume(path: AnyPath) -> Volume:
    image, digest = _open(path)
    shape = image.shape
    if image.get_data_dtype().kind not in "iuf":
        raise BadFiles(f"{path} holds {image.header.get_value_label('datatype')} voxels, and not real numbers")
    if sum(side > 1 for side in shape[3:]) > 1 or not all(side > 0 for side in shape):
        raise BadFiles(f"{path} has the shape {shape_text(shape)}, and not three axes with or without channels")
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            voxels = np.array(image.dataobj, np.float32).reshape(*(*shape, 1, 1)[:3], -1)
    except (OSError, ValueError, MemoryError):
        raise BadFiles(f"{path} is cut short: it has fewer voxels than its header says") from None
    is_bad = ~np.isfinite(voxels)
    voxels[is_bad] = 0
    return Volume(voxels, image, digest, int(is_bad.sum()), _spacing(image.header), _orientation(image))


def as_labels(volume: Volume, path: AnyPath, allowed: range | set[int]) -> Array:
    """uint8 of shape (X, Y, Z)."""
    if volume.voxels.shape[3] != 1:
        raise BadFiles(f"{path} has {volume.voxels.shape[3]} channels, and a label file needs one")
    values = np.unique(volume.voxels)
    wrong = [f"{v:g}" for v in values if abs(v - round(float(v))) > _LABEL_TOLERANCE or round(float(v)) not in allowed]
    wrong += ["NaN"] * bool(volume.not_finite)
    if wrong:
        shown = ", ".join(wrong[:5]) + ", ..." * (len(wrong) > 5)
        raise BadFiles(f"{path} has the label(s) {shown}, and only whole numbers from 0 to {max(allowed)} are classes")
    return np.asarray(np.rint(volume.voxels[..., 0]), np.uint8)


def misfits(volume: Volume, path: AnyPath, reference: Volume, whose: str) -> list[str]:
    """Why the voxels of two files do not pair up."""
    found = []
    if volume.voxels.shape[:3] != reference.voxels.shape[:3]:
        shapes = [shape_text(each.voxels.shape[:3]) for each in (volume, reference)]
        found.append(f"{path} has the shape {shapes[0]}, and {whose} has {shapes[1]}")
    if volume.orientation and reference.orientation:
        if volume.orientation != reference.orientation:
            found.append(f"{path} has the orientation {volume.orientation}, and {whose} has {reference.orientation}")
        elif (difference := np.abs(_directions(volume) - _directions(reference)).max()) > _DIRECTION_TOLERANCE:
            found.append(f"{path} has an orientation about {np.degrees(difference):.0f} degrees off that of {whose}")
    return found


def is_displaced(volume: Volume, reference: Volume) -> bool:
    """Whether origin or spacing differ by more than rounding does."""
    if not (volume.orientation and reference.orientation):
        return False
    difference = np.abs(volume.image.affine - reference.image.affine)
    steps = np.linalg.norm(reference.image.affine[:3, :3], axis=0)
    return bool(difference[:3, 3].max() > steps.min() or difference[:3, :3].max() > 0.02 * steps.max())


def turned(array: Array, orientation: str | None, wanted: str | None) -> Array:
    """With its first three axes swapped and flipped from one orientation to the other, if both are known."""
    if not (orientation and wanted):
        return array
    both = (nibabel.orientations.axcodes2ornt(tuple(codes)) for codes in (orientation, wanted))
    result: Array = nibabel.apply_orientation(array, nibabel.orientations.ornt_transform(*both))
    return result


def reordered(by_axis: Sequence[Any], orientation: str | None, wanted: str | None) -> tuple[Any, ...]:
    """As `turned` orders the axes.

    >>> reordered([10, 20, 30], "SLA", "RAS")
    (20, 30, 10)
    """
    return tuple(by_axis[axis - 1] for axis in turned(np.zeros((1, 2, 3)), orientation, wanted).shape)


def mask_file(mask: Array, like: Volume, name: str) -> bytes:
    """The content of a file of that name, with the header of `like` in all that places a voxel."""
    header = like.image.header.copy()
    header.extensions.clear()
    header.set_data_dtype(np.uint8)
    header.set_intent("label")
    header["descrip"], header["cal_min"], header["cal_max"] = _description(mask), 0, 0
    shape = like.image.shape if like.voxels.shape[3] == 1 else mask.shape
    content: bytes = type(like.image)(mask.astype(np.uint8).reshape(shape), None, header).to_bytes()
    return gzip.compress(content, compresslevel=6, mtime=0) if name.lower().endswith(".gz") else content


def is_own_mask(path: AnyPath) -> bool:
    """Not once it was edited, although an editor keeps the header."""
    try:
        volume = read_volume(path)
    except BadFiles:
        return False
    return bool(volume.image.header["descrip"].item() == _description(volume.voxels))


def shape_text(shape: Sequence[float]) -> str:
    return "x".join(f"{side:g}" for side in shape)


def _open(path: AnyPath) -> tuple[Any, str]:
    """By its content, since a file's ending often lies about compression."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadFiles(f"{path} cannot be read: {error.strerror}") from None
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error):
        raise BadFiles(f"{path} is damaged or cut short, and cannot be decompressed") from None
    kind: Any = nibabel.Nifti2Image if content[4:7] == b"n+2" else nibabel.Nifti1Image
    if content[4:7] != b"n+2" and content[344:347] != b"n+1":
        raise BadFiles(f"{path} is empty" if not content else f"{path} is not a NIfTI file")
    try:
        return kind.from_bytes(content), hashlib.sha256(content).hexdigest()
    except (nibabel.spatialimages.HeaderDataError, nibabel.wrapstruct.WrapStructError, ValueError) as error:
        raise BadFiles(f"{path} has a damaged header ({error})") from None


def _description(mask: Array) -> bytes:
    return f"estimator-harness mask {hashlib.sha256(mask.astype(np.uint8).tobytes()).hexdigest()[:16]}".encode()


def _spacing(header: Any) -> tuple[float, ...]:
    steps, unit = np.abs(header["pixdim"][1:4]).astype(float), header["xyzt_units"] & 7
    # Some programs write the code for metres beside millimetres. No scan has voxels of 5 cm.
    scale = 1e-3 if unit == _MICRON else 1e3 if unit == _METRE and steps.max() < 0.05 else 1
    return tuple(float(step * scale) if 0 < step < np.inf else 1.0 for step in steps)


def _orientation(image: Any) -> str | None:
    if not (image.header["sform_code"] or image.header["qform_code"]) or not np.isfinite(image.affine).all():
        return None
    codes = nibabel.aff2axcodes(image.affine)
    return None if None in codes else "".join(codes)


def _directions(volume: Volume) -> Array:
    columns = volume.image.affine[:3, :3]
    return np.asarray(columns / np.linalg.norm(columns, axis=0))
