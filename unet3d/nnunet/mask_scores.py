"""`score masks`: compares saved predictions with label files."""

import numpy as np

from estimator_harness import AnyPath, BadFiles, Settings, UsageError, as_path, check_all, children
from unet3d.dice import dice_by_class
from unet3d.volumes import nifti
from unet3d.volumes.cases import open_array


def print_scores(settings: Settings) -> None:
    preds, lbls = settings.preds, settings.lbls
    for flag, folder in (("preds", preds), ("lbls", lbls)):
        if not as_path(folder).is_dir():
            raise UsageError(f"--{flag}={folder} is not a folder. Check the path.")
    files = [path for path in children(as_path(preds)) if not path.name.startswith(".")]
    paths = [path for path in files if path.name.endswith(".npy")] or [p for p in files if nifti.is_nifti(p.name)]
    if not paths:
        raise UsageError(f"--preds={preds} holds no .npy or NIfTI file. Name the folder of the predictions.")
    by_case = check_all(paths, lambda path: _scores(path, as_path(lbls)), "cases", shown=None)
    # A mask does not tell of the classes that it lacks. Where the label lacks them too, they score 1.
    classes = max(2, *map(len, by_case))
    means = np.mean([scores + [1.0] * (classes - len(scores)) for scores in by_case], axis=0)[1:].tolist()
    each = " ".join(f"L{number} {round(mean, 4)}" for number, mean in enumerate(means, start=1))
    print(f"mean dice: {round(sum(means) / len(means), 4)} - {each}")


def _scores(path: AnyPath, label_folder: AnyPath) -> list[float]:
    label_path = nifti.nifti_named(label_folder, nifti.case_name(path).removesuffix(".npy"))
    if not label_path.is_file():
        raise BadFiles(f"{path} has no {label_path} to be scored against")
    truth = nifti.read_volume(label_path)
    if nifti.is_nifti(path.name):
        volume = nifti.read_volume(path)
        if problems := nifti.misfits(volume, path, truth, str(label_path)):
            raise BadFiles(*problems)
        mask, labels = (nifti.as_labels(*pair, range(256)) for pair in ((volume, path), (truth, label_path)))
        return dice_by_class(mask, labels, 1 + int(max(mask.max(), labels.max())))
    try:
        probabilities = open_array(path)
    except (OSError, ValueError, EOFError):
        raise BadFiles(f"{path} is not a whole .npy file") from None
    if probabilities.shape[:0:-1] != truth.voxels.shape[:3]:
        expected = nifti.shape_text(truth.voxels.shape[2::-1])
        raise BadFiles(f"{path} has the shape {nifti.shape_text(probabilities.shape)}, and not classes x {expected}")
    labels = nifti.as_labels(truth, label_path, range(len(probabilities)))
    return dice_by_class(probabilities.argmax(axis=0).T, labels, len(probabilities))
