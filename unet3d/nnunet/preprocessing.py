"""Takes a case from its file to the network's geometry, and a prediction back. Arrays here run Z, Y, X."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from estimator_harness import AnyPath, BadFiles
from unet3d.nnunet.plans import ANISOTROPY
from unet3d.volumes.geometry import Array, centred, cubic, cut, nearest
from unet3d.volumes.intensities import foreground_box, normalized
from unet3d.volumes.nifti import shape_text

_MOST_GROWTH = 20**3
_MOST_VOXELS = 2**32


@dataclass(frozen=True)
class Preprocessing:
    patch_size: Sequence[int]
    spacings: Sequence[float]
    ct_statistics: Sequence[float]

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Preprocessing":
        return cls(*(tuple(values[name]) for name in ("patch_size", "spacings", "ct_statistics")))

    def for_prediction(self, voxels: Array, spacing: Sequence[float]) -> tuple[Array, Array]:
        """From a file's voxels and spacing: the image, and the start and end of its box with the size before."""
        image = voxels.transpose(2, 1, 0, 3)
        start, end = foreground_box(image)
        meta = np.array([start, end, image.shape[:3]], np.int64)
        image = cut(image, start, end - start)
        if (size := self.size_after_resampling(end - start, spacing[::-1])) != image.shape[:3]:
            channels = [self._resize(channel, size, spacing, order=3) for channel in np.moveaxis(image, -1, 0)]
            image = np.stack(channels, axis=-1)
        return normalized(image, self.ct_statistics), meta

    def for_training(self, voxels: Array, spacing: Sequence[float], labels: Array) -> tuple[Array, Array]:
        image, (start, end, _) = self.for_prediction(voxels, spacing)
        labels = cut(labels.T, start, end - start)
        if labels.shape != (size := image.shape[:3]):
            resized = np.zeros(size, np.uint8)
            for number in np.unique(labels[labels > 0]):
                resized[self._resize(labels == number, size, spacing, order=1) >= 0.5] = number
            labels = resized
        padded = np.maximum(size, self.patch_size) if len(self.patch_size) == 3 else (size[0], *self.patch_size)
        return centred(image, padded), centred(labels, padded)

    def size_after_resampling(self, size: Sequence[int] | Array, spacing: Sequence[float]) -> tuple[int, ...]:
        if len(self.spacings) == 2:
            return tuple(map(int, size))
        # A spacing of 0.99999994 is 1, and must not cost a slice.
        return tuple(
            int(side) if math.isclose(now, target, rel_tol=1e-4) else max(1, int(now / target * side))
            for side, now, target in zip(size, spacing, self.spacings, strict=True)
        )

    def check_voxel_size(self, path: AnyPath, size: Sequence[int], spacing: Sequence[float]) -> None:
        """Both run X, Y, Z. A header in the wrong unit would fill the memory, or leave a single voxel."""
        if len(self.spacings) == 2:
            return
        growth = math.prod(spacing) / math.prod(self.spacings)
        if not 1 / _MOST_GROWTH < growth < _MOST_GROWTH or growth * math.prod(size) > _MOST_VOXELS:
            resampled = self.size_after_resampling(size[::-1], spacing[::-1])[::-1]
            raise BadFiles(
                f"{path} has voxels of {shape_text(spacing)} mm by its header, so the plan's "
                f"{shape_text(self.spacings[::-1])} mm would make it {shape_text(resampled)} voxels"
            )

    def _resize(self, array: Array, size: Sequence[int], spacing: Sequence[float], order: int) -> Array:
        if not any(max(each) / min(each) >= ANISOTROPY for each in (spacing, self.spacings)):
            return _interpolate(array, size, order)
        return nearest(np.stack([_interpolate(plane, size[1:], order) for plane in array]), size[:1])


def restored(probabilities: Array, meta: Array) -> Array:
    """Channels last, at the size before cropping. Outside the box, the background is certain."""
    start, end, size = meta
    if probabilities.shape[:3] != tuple(end - start):
        probabilities = np.clip(cubic(probabilities, (end - start).tolist()), 0, None)
        probabilities /= probabilities.sum(axis=-1, keepdims=True)
    whole = np.zeros((*size, probabilities.shape[-1]), np.float32)
    whole[..., 0] = 1
    whole[tuple(map(slice, start, end))] = probabilities
    return whole


def _interpolate(array: Array, size: Sequence[int], order: int) -> Array:
    """A spline with voxel centres aligned and edges repeated, kept within the input's range."""
    values = array.astype(np.float32)
    result = np.empty(size, np.float32)
    ndimage.zoom(values, np.divide(size, array.shape), result, order, mode="nearest", grid_mode=True)
    return np.asarray(np.clip(result, values.min(), values.max()))
