"""Augmented patches of a Decathlon task that is held in memory. Both baselines train on them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.baselines.recipes import Segmenter

Pair = tuple[Any, Any]


def patches(task: Path, recipe: Segmenter) -> Iterator[Pair]:
    """Yields augmented patches and their labels endlessly, without a batch or a channel axis."""
    cases = [_read(task, case, recipe) for case in json.loads((task / "dataset.json").read_text())["training"]]
    rng = np.random.default_rng(0)
    while True:
        for index in rng.permutation(len(cases)):
            image, labels = cases[index]
            starts = [rng.integers(whole - side + 1) for whole, side in zip(image.shape, recipe.patch, strict=True)]
            box = tuple(slice(start, start + side) for start, side in zip(starts, recipe.patch, strict=True))
            image, labels = (_as_nnunet if recipe.is_nnunet else _as_unet3d)(image[box], labels[box], rng)
            yield np.ascontiguousarray(image, np.float32), np.ascontiguousarray(labels, np.int64)


def _read(task: Path, case: dict[str, str], recipe: Segmenter) -> Pair:
    files: list[Any] = [nibabel.load(task / case[part]) for part in ("image", "label")]
    image, labels = (np.asarray(file.dataobj, np.float32) for file in files)
    margins = [(0, max(0, side - whole)) for whole, side in zip(image.shape, recipe.patch, strict=True)]
    return np.pad((image - image.mean()) / image.std(), margins), np.pad(labels, margins).astype(np.uint8)


def _as_unet3d(image: Any, labels: Any, rng: np.random.Generator) -> Pair:
    if rng.random() < 0.5:
        image, labels = image[::-1], labels[::-1]
    return image * rng.uniform(0.9, 1.1) if rng.random() < 0.5 else image, labels


def _as_nnunet(image: Any, labels: Any, rng: np.random.Generator) -> Pair:
    zooms, adds_noise, blurs, brightens = rng.random(4) < 0.15
    if zooms:
        share = rng.uniform(0.7, 1)
        corner = np.array(image.shape) * (1 - share) / 2
        image = ndimage.affine_transform(image, [share] * 3, corner, order=3)
        labels = ndimage.affine_transform(labels, [share] * 3, corner, order=0)
    if adds_noise:
        image = image + rng.normal(0, rng.uniform(0, 0.3), image.shape)
    if blurs:
        image = ndimage.gaussian_filter(image, rng.uniform(0.5, 1.5))
    return image * rng.uniform(0.7, 1.3) if brightens else image, labels
