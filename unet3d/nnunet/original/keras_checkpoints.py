"""Imports the Keras checkpoints of NVIDIA's nnU-Net trainer."""

import re
from typing import Any

from estimator_harness import AnyPath, KerasCheckpoint, Settings, UsageError, tell, trains
from unet3d.nnunet.variables import EPOCH_LOSS

_FILE = re.compile(r"(?P<prefix>ckpt-(?P<kind>last|best)-(?P<number>\d+))\.(index|data-\d+-of-\d+)")
_NETWORK = "model/model/"
"""The start of the object path of every variable of the network."""


def keras_files(checkpoint_dir: AnyPath) -> list[AnyPath]:
    """Returns the files of the Keras checkpoints in the checkpoint folder and in its `best/`."""
    folders = (checkpoint_dir, checkpoint_dir / "best")
    return [path for folder in folders for path in folder.glob("ckpt-*") if _FILE.fullmatch(path.name)]


def import_keras_checkpoint(settings: Settings, checkpoint_dir: AnyPath) -> dict[str, Any] | None:
    """Returns the values of the newest Keras checkpoint by this workload's variable names, or `None` if there is none.

    The harness reports missing and left-over variables when it restores the result.
    """
    if not (prefix := _newest(checkpoint_dir)):
        return None
    import numpy as np

    tell(f"Importing {prefix}.")
    checkpoint = KerasCheckpoint(prefix)
    if not (counter := checkpoint.key_of("step") or checkpoint.key_of("optimizer/iter")):
        raise UsageError(f"{prefix} has no step, so it is not a checkpoint of nnU-Net. Check --ckpt_dir.")
    values = {"global_step": np.int64(checkpoint.read(counter)), EPOCH_LOSS: np.zeros(2, np.float32)}
    for key, (path, slot) in checkpoint.variables().items():
        if not path.startswith(_NETWORK):
            continue
        if "/instance_norm/" in path and settings.norm != "instance":
            raise UsageError(f"{prefix} has instance norm, and not --norm={settings.norm}. Use --norm=instance.")
        name = path.removeprefix(_NETWORK).replace("/norm/instance_norm/", "/norm/")
        if not slot or trains(settings):
            values[f"{name}/{slot}" if slot else name] = checkpoint.read(key)
    return values


def keras_best_score(checkpoint_dir: AnyPath) -> float | None:
    """Returns the Dice score of the Keras checkpoint in `best/`, or `None` if there is none.

    The last checkpoint may also hold the best score, so the higher of the two counts.
    """
    if not (best := _newest(checkpoint_dir / "best")):
        return None
    checkpoints = map(KerasCheckpoint, filter(None, (best, _newest(checkpoint_dir))))
    scores = [float(each.read(key)) for each in checkpoints if (key := each.key_of("dice_max/dice_max_weight"))]
    return max(scores, default=None)


def _newest(folder: AnyPath) -> AnyPath | None:
    """Returns the prefix of the folder's newest Keras checkpoint, preferring `ckpt-last` to `ckpt-best`."""
    names = [name for path in folder.glob("ckpt-*.index") if (name := _FILE.fullmatch(path.name))]
    newest = max(names, key=lambda name: (name["kind"] == "last", int(name["number"])), default=None)
    return folder / newest["prefix"] if newest else None
