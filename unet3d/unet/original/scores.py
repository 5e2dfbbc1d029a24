"""Dice scores by the rules of NVIDIA's UNet3D trainer, which its log lines show."""

import numpy as np
from scipy.special import softmax

from estimator_harness import Params
from unet3d.dice import dice, dice_by_class
from unet3d.volumes.geometry import Array


def original_scores(mask: Array, labels: Array, params: Params) -> list[float]:
    """Returns the Dice score of each foreground class, then of all together. A class that both arrays lack scores 0."""
    return [*dice_by_class(mask, labels, params.n_class, 0.0)[1:], dice(mask > 0, labels > 0, 0.0)]


def hard_mask(logits: Array, revision: str) -> Array:
    """Returns the class of each voxel.

    The 2020 revision rounds each probability, so a voxel where none exceeds 0.5 counts as background.
    """
    mask = logits.argmax(axis=-1)
    return np.asarray(np.where(softmax(logits, axis=-1).max(axis=-1) > 0.5, mask, 0) if revision == "2020" else mask)
