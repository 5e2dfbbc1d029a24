"""The data sets that need no files: scikit-learn's handwritten digits, and random noise."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import digest_of

_DISTINCT_NOISE_IMAGES = 64


def digits(split: str) -> LabelledImages:
    """Returns one split of the 1,797 digit images. Every fifth image is a validation image."""
    from sklearn.datasets import load_digits

    bundle = load_digits()
    is_held_out = np.arange(len(bundle.target)) % 5 == 0
    chosen = is_held_out if split == "validation" else ~is_held_out
    pixels = np.rint(bundle.images[chosen] * (255 / 16)).astype(np.uint8)
    encoded = [_encode(image, "PNG") for image in pixels]
    digests = np.array([digest_of(image.tobytes()) for image in pixels], np.int64)
    return LabelledImages(bundle.target[chosen].astype(np.int64), encoded.__getitem__, "digit {}".format, digests)


def noise(count: int, classes: int, side: int) -> LabelledImages:
    """Returns JPEGs of random noise, so that a benchmark pays for decoding and augmentation as with real data."""
    generator = np.random.RandomState(0)
    pool = [
        _encode(generator.randint(0, 256, (side, side, 3), np.uint8), "JPEG") for _ in range(_DISTINCT_NOISE_IMAGES)
    ]
    labels = generator.randint(0, classes, count, np.int64)
    return LabelledImages(
        labels,
        lambda index: pool[index % len(pool)],
        "synthetic image {}".format,
        digests=np.zeros_like(labels),
        teacher=lambda index: np.random.RandomState(index).standard_normal(classes).astype(np.float32),
        teacher_sizes=classes,
    )


def _encode(pixels: NDArray[np.uint8], file_format: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format)
    return buffer.getvalue()
