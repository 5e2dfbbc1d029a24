"""The `score masks` command, which compares saved predictions with label files."""

import math
from collections.abc import Sequence

import numpy as np

from estimator_harness import AnyPath, BadFiles, Settings, UsageError, as_path, check_all, children
from unet3d.dice import dice, mean_of_defined
from unet3d.nnunet.prediction.saved_predictions import label_values_in
from unet3d.volumes import alignment, nifti
from unet3d.volumes.cases import open_array
from unet3d.volumes.geometry import Array
from unet3d.volumes.nifti_stream import shape_text
from unet3d.volumes.options import MAX_LABEL_VALUE


def print_scores(settings: Settings) -> None:
    preds, lbls = settings.preds, settings.lbls
    for flag, folder in (("preds", preds), ("lbls", lbls)):
        if not as_path(folder).is_dir():
            raise UsageError(f"--{flag}={folder} is not a folder. Check the path.")
    files = [path for path in children(as_path(preds)) if not path.name.startswith(".")]
    paths = [path for path in files if path.name.endswith(".npy")] or [p for p in files if nifti.is_nifti(p.name)]
    if not paths:
        raise UsageError(f"--preds={preds} holds no .npy or NIfTI file. Name the folder of the predictions.")
    label_values = label_values_in(as_path(preds))
    by_case = check_all(paths, lambda path: _scores(path, as_path(lbls), label_values), "cases", shown=None)
    values = sorted({value for scores in by_case for value in scores}) or [1]
    means = {value: mean_of_defined(scores.get(value, math.nan) for scores in by_case) for value in values}
    each = " ".join(f"L{value} {round(mean, 4)}" for value, mean in means.items())
    print(f"mean dice: {round(mean_of_defined(means.values()), 4)} - {each}")


def _scores(path: AnyPath, label_folder: AnyPath, label_values: Sequence[int]) -> dict[int, float]:
    """Returns the Dice score of each foreground label value."""
    label_path = _label_of(path, label_folder)
    truth = nifti.read_volume(label_path)
    if nifti.is_nifti(path.name):
        volume = nifti.read_volume(path)
        if problems := alignment.mismatches(volume, path, truth, str(label_path)):
            raise BadFiles(*problems)
        mask = nifti.as_labels(volume, path, range(MAX_LABEL_VALUE + 1))
        labels = nifti.as_labels(truth, label_path, range(MAX_LABEL_VALUE + 1))
        label_values = np.union1d(mask, labels).tolist()
    else:
        probabilities = _probabilities(path, truth)
        label_values = label_values if len(label_values) == len(probabilities) else range(len(probabilities))
        mask = nifti.as_values(probabilities.argmax(axis=0).T, label_values)
        labels = nifti.as_labels(truth, label_path, label_values)
    return {value: dice(mask == value, labels == value) for value in label_values if value}


def _label_of(path: AnyPath, folder: AnyPath) -> AnyPath:
    """Returns the label file of a prediction.

    `a_0000.nii.gz` is nnU-Net's name for a first channel, so its mask may also belong to the label file `a.nii.gz`.
    """
    name = nifti.case_name(path).removesuffix(".npy")
    candidates = [nifti.nifti_named(folder, each) for each in (name, name.removesuffix("_0000"))]
    if found := next((each for each in candidates if each.is_file()), None):
        return found
    raise BadFiles(f"{path} has no {candidates[0]} to be scored against")


def _probabilities(path: AnyPath, truth: nifti.Volume) -> Array:
    try:
        probabilities = open_array(path)
    except (OSError, ValueError, EOFError):
        raise BadFiles(f"{path} is not a whole .npy file") from None
    if probabilities.shape[:0:-1] != truth.voxels.shape[:3]:
        expected = shape_text(truth.voxels.shape[2::-1])
        raise BadFiles(f"{path} has the shape {shape_text(probabilities.shape)}, and not classes x {expected}")
    return probabilities
