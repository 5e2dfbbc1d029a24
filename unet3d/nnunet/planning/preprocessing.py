"""Converts a case from its file's geometry to the network's, and a prediction back. Arrays are indexed Z, Y, X."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from estimator_harness import AnyPath, BadFiles
from unet3d.nnunet.planning.plans import ANISOTROPY_RATIO
from unet3d.volumes.geometry import Array, centred, cubic, cut, nearest
from unet3d.volumes.intensities import foreground_box, normalized
from unet3d.volumes.nifti_stream import shape_text
from unet3d.volumes.original_labels import OriginalLabels, checksum_of

_MAX_GROWTH = 20**3
_MAX_VOXELS = 2**32


@dataclass(frozen=True)
class Preprocessing:
    """The cropping, resampling, normalization and padding that a plan prescribes."""

    patch_size: Sequence[int]
    spacings: Sequence[float]
    ct_statistics: Sequence[float]
    channel_scaling: Sequence[str] = ()
    crop: str = "nonzero"
    cuts_slices: bool = False
    """Whether training uses only the middle of a slice that is larger than the patch, as version 1 does in 2D."""

    @classmethod
    def of(cls, plan: Mapping[str, Any]) -> "Preprocessing":
        is_original = plan["preprocessing_version"] == 1
        return cls(
            patch_size=tuple(plan["patch_size"]),
            spacings=tuple(plan["spacings"]),
            ct_statistics=tuple(plan["ct_statistics"]),
            channel_scaling=tuple(plan["channel_scaling"]),
            crop=plan["crop"] or ("positive" if is_original else "nonzero"),
            cuts_slices=is_original and len(plan["patch_size"]) == 2,
        )

    def for_prediction(self, voxels: Array, spacing: Sequence[float]) -> tuple[Array, Array]:
        """Crops, resamples and normalizes a file's voxels, which are indexed X, Y, Z.

        Returns the image, and an array of three rows: the start of the crop box, its end, and the size before cropping.
        """
        image = voxels.transpose(2, 1, 0, 3)
        start, end = foreground_box(image, self.crop)
        meta = np.array([start, end, image.shape[:3]], np.int64)
        image = cut(image, start, end - start)
        if (size := self.size_after_resampling(end - start, spacing[::-1])) != image.shape[:3]:
            channels = [self._resize(channel, size, spacing, order=3) for channel in np.moveaxis(image, -1, 0)]
            image = np.stack(channels, axis=-1)
        return normalized(image, self.channel_scaling, self.ct_statistics), meta

    def for_training(
        self, voxels: Array, spacing: Sequence[float], labels: Array
    ) -> tuple[Array, Array, OriginalLabels]:
        """Returns the image and labels, padded to the patch size, and the original labels for scoring."""
        image, meta = self.for_prediction(voxels, spacing)
        size = image.shape[:3]
        whole = labels.T
        labels = cut(whole, meta[0], meta[1] - meta[0])
        if labels.shape != size:
            resized = np.zeros(size, np.uint8)
            for number in np.unique(labels[labels > 0]):
                resized[self._resize(labels == number, size, spacing, order=1) >= 0.5] = number
            labels = resized
        stored = (size[0], *self.patch_size) if self.cuts_slices else padded_size(size, self.patch_size)
        labels = centred(labels, stored)
        original = OriginalLabels(whole, meta, np.array(size), checksum_of(labels), image if self.cuts(size) else None)
        return centred(image, stored), labels, original

    def cuts(self, size: Sequence[int]) -> bool:
        """Returns whether training leaves out a part of a resampled image of this size."""
        return self.cuts_slices and padded_size(size, self.patch_size)[1:] != tuple(self.patch_size)

    def size_after_resampling(self, size: Sequence[int] | Array, spacing: Sequence[float]) -> tuple[int, ...]:
        if len(self.spacings) == 2:
            return tuple(map(int, size))
        # A spacing of 0.99999994 is 1, and must not cost a slice.
        return tuple(
            int(side) if math.isclose(now, target, rel_tol=1e-4) else max(1, int(now / target * side))
            for side, now, target in zip(size, spacing, self.spacings, strict=True)
        )

    def check_voxel_size(self, path: AnyPath, size: Sequence[int], spacing: Sequence[float]) -> None:
        """Refuses a spacing in the wrong unit, with which resampling would fill the memory or leave a single voxel.

        `size` and `spacing` are in the order X, Y, Z.
        """
        if len(self.spacings) == 2:
            return
        growth = math.prod(spacing) / math.prod(self.spacings)
        if not 1 / _MAX_GROWTH < growth < _MAX_GROWTH or growth * math.prod(size) > _MAX_VOXELS:
            resampled = self.size_after_resampling(size[::-1], spacing[::-1])[::-1]
            raise BadFiles(
                f"{path} has voxels of {shape_text(spacing)} mm by its header, so the plan's "
                f"{shape_text(self.spacings[::-1])} mm would make it {shape_text(resampled)} voxels"
            )

    def _resize(self, array: Array, size: Sequence[int], spacing: Sequence[float], order: int) -> Array:
        if not any(max(each) / min(each) >= ANISOTROPY_RATIO for each in (spacing, self.spacings)):
            return _interpolate(array, size, order)
        return nearest(np.stack([_interpolate(plane, size[1:], order) for plane in array]), size[:1])


def padded_size(size: Sequence[int], patch_size: Sequence[int]) -> tuple[int, ...]:
    """Returns the size of an image that is padded to at least the patch size.

    >>> padded_size((3, 20, 5), (8, 8))
    (3, 20, 8)
    """
    return tuple(map(max, size[:3], (1, *patch_size)[-3:]))


def restored(probabilities: Array, meta: Array) -> Array:
    """Resamples and pads channels-last probabilities to the size before cropping. All outside the box is background."""
    start, end, size = meta
    if probabilities.shape[:3] != tuple(end - start):
        probabilities = np.clip(cubic(probabilities, (end - start).tolist()), 0, None)
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
    whole = np.zeros((*size, probabilities.shape[-1]), np.float32)
    whole[..., 0] = 1
    whole[tuple(map(slice, start, end))] = probabilities
    return whole


def _interpolate(array: Array, size: Sequence[int], order: int) -> Array:
    """Resizes by a spline, with voxel centres aligned and edges repeated, and clips to the input's range."""
    values = array.astype(np.float32)
    result = np.empty(size, np.float32)
    ndimage.zoom(values, np.divide(size, array.shape), result, order, mode="nearest", grid_mode=True)
    return np.asarray(np.clip(result, values.min(), values.max()))
