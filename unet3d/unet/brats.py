"""Reads BraTS patient folders, and converts their images to 8 bits as NVIDIA's UNet3D does."""

from collections.abc import Sequence

import numpy as np

from estimator_harness import AnyPath, BadFiles, children
from unet3d.volumes import alignment, nifti
from unet3d.volumes.geometry import Array
from unet3d.volumes.problems import collecting

MODALITIES = ("t1", "t1ce", "t2", "flair")
GRADES = ("HGG", "LGG")
SHAPE = (240, 240, 155)
VIEW_START, VIEW_SHAPE = (8, 8, 0), (224, 224, 160)
"""The start and shape of the part of a BraTS volume that the network sees in evaluation and prediction."""
ENHANCING = 4
"""The value that stands for class 3, the enhancing tumour, in BraTS label files."""

_MIN_LEVELS = 32


def folders_in(folder: AnyPath) -> list[AnyPath]:
    return [path for path in children(folder) if path.is_dir() and not path.name.startswith((".", "__"))]


def file_of(patient: AnyPath, part: str) -> AnyPath:
    return nifti.nifti_named(patient, f"{patient.resolve().name}_{part}")


def read_modalities(patient: AnyPath) -> nifti.Volume:
    """Reads a patient's four modalities as the channels of one volume."""
    volume = alignment.read_channels([file_of(patient, modality) for modality in MODALITIES])
    check_survives_quantizing(volume.voxels, patient)
    return volume


def check_survives_quantizing(voxels: Array, path: AnyPath) -> None:
    """Refuses intensities that are already normalized, because `quantized` drops fractions and negative values."""
    for number, channel in enumerate(np.moveaxis(voxels, -1, 0)):
        if (top := channel.max()) < _MIN_LEVELS and (channel % 1).any():
            raise BadFiles(
                f"{path} has intensities from {channel.min():.3g} to {top:.3g} in channel {number}, and the BraTS "
                "preprocessing keeps only whole numbers above 0. It needs the scanner's own values"
            )


def read_patient(patient: AnyPath) -> tuple[nifti.Volume, Array]:
    """Returns a patient's image, and the labels as the classes 0 to 3."""
    problems: list[str] = []
    image = labels = None
    with collecting(problems):
        image = read_modalities(patient)
    with collecting(problems):
        volume = nifti.read_volume(path := file_of(patient, "seg"))
        problems += alignment.mismatches(volume, path, image, "its image") if image else []
        labels = nifti.as_labels(volume, path, range(ENHANCING + 1))
    if problems or image is None or labels is None:
        raise BadFiles(*problems)
    return image, np.minimum(labels, 3)


def quantized(voxels: Array) -> Array:
    """Scales each channel to uint8, reaching 255 at 85% of the channel's maximum. An empty channel stays 0.

    >>> quantized(np.array([[100], [500], [850], [1000]], np.float32)).ravel().tolist()
    [30, 150, 255, 255]
    """
    whole = np.maximum(np.trunc(voxels, dtype=np.float32), 0)
    ceiling = np.maximum(np.float32(0.85) * whole.max(axis=tuple(range(whole.ndim - 1))), np.float32(0.85))
    stored = 255 * np.minimum(whole, ceiling) / ceiling
    return np.asarray(np.where(whole >= ceiling, 255, stored), np.uint8)


def statistics_of(stored: Array) -> tuple[list[float], list[float]]:
    """Returns the means and standard deviations of the channels' positive voxels, or 0 and 1 for an empty channel."""
    filled = [channel[channel > 0] for channel in np.moveaxis(stored, -1, 0)]
    means = [float(values.mean()) if values.size else 0.0 for values in filled]
    return means, [float(values.std()) if values.size else 1.0 for values in filled]


def z_scored(stored: Array, mean: Sequence[float], deviation: Sequence[float]) -> Array:
    """Returns the z-scores of the positive voxels. The other voxels are 0."""
    scaled = (stored - np.array(mean, np.float32)) / (np.array(deviation, np.float32) + np.float32(1e-8))
    return np.where(stored > 0, scaled, np.float32(0))
