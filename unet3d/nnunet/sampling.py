"""Draws and augments training patches. In 2D, a patch is a slab of slices."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from unet3d.volumes.cases import Case
from unet3d.volumes.geometry import Array, centre_start, centred, cubic, nearest, random_start

Box = tuple[slice, ...]

_PROBABILITY = 0.15


@dataclass(frozen=True)
class PatchSampler:
    """Draws random augmented patches. A patch is placed on a foreground object with the probability `oversampling`."""

    size: Sequence[int]
    dim: int
    oversampling: float
    augmentations: Collection[str]
    earlier_recipe: bool = False
    _objects: dict[Case, list[list[Box]]] = field(default_factory=dict)

    def __call__(self, case: Case, rng: np.random.RandomState) -> tuple[Array, Array]:
        image, labels = case.patch(lambda labels: self._start(case, labels, rng), self.size)
        plane = range(3 - self.dim, 3)

        def happens(name: str, chance: float = _PROBABILITY) -> bool:
            return rng.random_sample() < chance and name in self.augmentations

        if happens("zoom"):
            share = rng.uniform(0.7, 1)
            inner = [max(1, int(side * share)) if axis in plane else side for axis, side in enumerate(self.size)]
            image, labels = cubic(centred(image, inner), self.size), nearest(centred(labels, inner), self.size)
        flipped = tuple(axis for axis in plane if happens("flip", 0.5))
        image, labels = np.flip(image, flipped), np.flip(labels, flipped)
        if self.earlier_recipe:
            if happens("brightness"):
                image = image * rng.uniform(0.7, 1.3)
            if happens("brightness"):
                image = np.clip(image * rng.uniform(0.65, 1.5), image.min(), image.max())
            return image, labels
        if happens("noise"):
            image = image + rng.normal(0, rng.uniform(0, 0.3), image.shape).astype(np.float32)
        if happens("blur"):
            sigma = rng.uniform(0.5, 1.5)
            image = ndimage.gaussian_filter(image, (sigma, sigma, sigma, 0), mode="mirror")
        if happens("brightness"):
            image = rng.uniform(0.7, 1.3) * (0.5 + rng.uniform(0.65, 1.5) * (image - 0.5))
        return image, labels

    def centre(self, case: Case, _rng: object = None) -> tuple[Array, Array]:
        """Returns the patch at the centre of a case, without augmentation, for a benchmark."""
        return case.patch(lambda labels: centre_start(labels.shape, self.size), self.size)

    def _start(self, case: Case, labels: Array, rng: np.random.RandomState) -> list[int]:
        if rng.random_sample() < self.oversampling:
            if case not in self._objects:
                self._objects[case] = largest_objects(labels)
            if classes := self._objects[case]:
                boxes = classes[rng.randint(len(classes))]
                box = boxes[rng.randint(len(boxes))]
                # Between these two starts, the patch contains the box or lies inside the box.
                ends = [sorted((extent.start, extent.stop - side)) for extent, side in zip(box, self.size, strict=True)]
                return [rng.randint(low, high + 1) for low, high in ends]
        return random_start(labels.shape, self.size, rng)


def largest_objects(labels: Array) -> list[list[Box]]:
    """Returns the bounding boxes of the two largest connected components of each foreground class that is present."""
    labels = np.asarray(labels, np.uint8)
    found = []
    for number, region in enumerate(ndimage.find_objects(labels), start=1):
        if region:
            components, _ = ndimage.label(labels[region] == number)
            boxes = ndimage.find_objects(components)
            largest = np.argsort(-np.bincount(components.ravel())[1:], kind="stable")[:2]
            found.append([tuple(map(_shifted, boxes[index], region)) for index in largest])
    return found


def _shifted(inner: slice, outer: slice) -> slice:
    return slice(outer.start + inner.start, outer.start + inner.stop)
