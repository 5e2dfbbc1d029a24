"""A prepared folder: `<case>_x.npy` with `_y.npy` or `_meta.npy`. It is checked before anything is computed from it."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimator_harness import AnyPath, BadFiles, UsageError, check_all
from unet3d.nnunet.locations import IMAGE_SUFFIX, LABEL_SUFFIX, META_SUFFIX, names_in
from unet3d.volumes.cases import Case, open_array
from unet3d.volumes.geometry import Array
from unet3d.volumes.nifti import shape_text
from unet3d.volumes.survey import remembered


def labelled_cases(folder: AnyPath, plan: Mapping[str, Any]) -> list[Case]:
    images, labels = names_in(folder), names_in(folder, LABEL_SUFFIX)
    if not labels:
        raise UsageError(f"{folder} has no *{LABEL_SUFFIX} files. Name data that was prepared for training.")

    def case_of(name: str) -> Case:
        paths = [folder / f"{name}{suffix}" for suffix in (IMAGE_SUFFIX, LABEL_SUFFIX)]
        purpose = f"prepared case 1, {plan['in_channels']} channels, {plan['n_class']} classes"
        digest = remembered(paths, purpose, lambda: _checked_digest(paths[0], paths[1], plan))
        return Case(name, digest, functools.partial(_open_pair, *paths))

    return check_all(
        [*images, *sorted(set(labels) - set(images))],
        case_of,
        "cases",
        shown=None,
        way_out="remove all files of the case",
    )


def open_for_prediction(folder: AnyPath, name: str, plan: Mapping[str, Any]) -> tuple[Array, Array | None]:
    """The image, and its place in the raw case if the folder tells it."""
    image, path = _image(folder / f"{name}{IMAGE_SUFFIX}", plan), folder / f"{name}{META_SUFFIX}"
    if not path.exists():
        return image, None
    meta = np.array(_opened(path))
    if (
        meta.shape != (3, 3)
        or meta.dtype.kind != "i"
        or not ((meta[0] >= 0) & (meta[0] < meta[1]) & (meta[1] <= meta[2])).all()
    ):
        raise BadFiles(f"{path} does not hold a box's start and end, and the size around it")
    return image, meta


def _open_pair(image: AnyPath, labels: AnyPath) -> tuple[Array, Array]:
    voxels = open_array(image)
    return voxels, open_array(labels).reshape(voxels.shape[:3])


def _checked_digest(image_path: AnyPath, label_path: AnyPath, plan: Mapping[str, Any]) -> str:
    image, labels = _image(image_path, plan), _opened(label_path)
    problems = []
    if not np.isfinite(image).all():
        problems.append(f"{image_path} has voxels that are NaN or infinite")
    if labels.shape not in (image.shape[:3], (*image.shape[:3], 1)):
        problems.append(
            f"{label_path} has the shape {shape_text(labels.shape)}, and its image {shape_text(image.shape)}"
        )
    if wrong := [f"{value:g}" for value in np.unique(labels) if value not in range(plan["n_class"])]:
        problems.append(
            f"{label_path} has the label(s) {', '.join(wrong[:5])}, and there are {plan['n_class']} classes"
        )
    if problems:
        raise BadFiles(*problems)
    digest = hashlib.sha256(repr(image.shape).encode())
    for array in (image, labels):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _image(path: AnyPath, plan: Mapping[str, Any]) -> Array:
    image = _opened(path)
    if image.ndim != 4 or image.shape[3] != plan["in_channels"] or not image.size:
        expected = f"three axes and then {plan['in_channels']} channel(s)"
        raise BadFiles(f"{path} has the shape {shape_text(image.shape)}, and not {expected}")
    return image


def _opened(path: AnyPath) -> Array:
    try:
        array = open_array(path)
    except (OSError, ValueError, EOFError) as error:
        raise BadFiles(
            f"{path} cannot be read: {getattr(error, 'strerror', None) or 'it is not a whole .npy file'}"
        ) from None
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf":
        raise BadFiles(f"{path} is not an array of numbers")
    return array
