"""Generates synthetic data for the benchmarks that need no real data set or are given none."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_images

IMAGENET_SIZE = (500, 375)


def photographs(size: tuple[int, int]) -> Iterator[bytes]:
    """Yields endless JPEG crops of the two photographs that ship with scikit-learn."""
    rng, originals = np.random.default_rng(0), load_sample_images().images
    while True:
        for original in originals:
            left, top = (rng.integers(whole - side) for whole, side in zip(original.shape[1::-1], size, strict=True))
            buffer = io.BytesIO()
            Image.fromarray(original[top : top + size[1], left : left + size[0]]).save(buffer, "JPEG", quality=95)
            yield buffer.getvalue()


def image_folders(folder: Path, size: tuple[int, int], classes: int, per_class: int) -> Path:
    """Writes class folders of images. There are only two validation images, so an evaluation is one short batch."""
    images = photographs(size)
    for split, labels, count in (("train", classes, per_class), ("validation", 2, 1)):
        for label in range(labels):
            (place := folder / split / f"{label:04}").mkdir(parents=True)
            for number in range(count):
                (place / f"{number}.jpg").write_bytes(next(images))
    return folder


def decathlon_task(folder: Path, cases: int) -> Path:
    """Writes a Decathlon task of smooth noise in the hippocampus task's size, labelled by its brightness."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    listed = [{"image": f"image_{number}.nii.gz", "label": f"label_{number}.nii.gz"} for number in range(cases)]
    for case in listed:
        image = ndimage.gaussian_filter(rng.normal(size=(36, 50, 36)), 3).astype(np.float32)
        labels = np.digitize(image, np.quantile(image, [0.9, 0.95])).astype(np.uint8)
        for part, voxels in (("image", image), ("label", labels)):
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / case[part])
    description = {"name": "Hippocampus", "modality": {"0": "MRI"}, "labels": {"0": "none", "1": "front", "2": "back"}}
    (folder / "dataset.json").write_text(json.dumps({**description, "training": listed, "test": []}))
    return folder
