"""Our variables' names, and how the original's Keras checkpoints map to them."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from estimator_harness import AnyPath, Settings, UsageError, tell
from unet3d.flags import trains

CHECKPOINTS = "ckpt"
EPOCH_LOSS = "epoch_loss"

_FILE = re.compile(r"(?P<prefix>ckpt-(?P<kind>last|best)-(?P<number>\d+))\.(index|data-\d+-of-\d+)")
_KEY = re.compile(r"model/model/(?P<variable>.+?)(/\.OPTIMIZER_SLOT/.*/(?P<slot>\w+))?/\.ATTRIBUTES/VARIABLE_VALUE")
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def is_training_only(name: str) -> bool:
    return (
        name == EPOCH_LOSS
        or name.startswith("deep_supervision_heads/")
        or name.endswith(("/m", "/v", "/momentum", "/slow"))
    )


def keras_files(checkpoint_dir: AnyPath) -> list[AnyPath]:
    folders = (checkpoint_dir, checkpoint_dir / "best")
    return [path for folder in folders for path in folder.glob("ckpt-*") if _FILE.fullmatch(path.name)]


def import_keras_checkpoint(settings: Settings, checkpoint_dir: AnyPath) -> dict[str, Any] | None:
    """A variable that it lacks, or has too many, is found out when the result meets the network."""
    if not (prefix := _newest(checkpoint_dir)):
        return None
    import numpy as np

    tell(f"Importing {prefix}.")
    with _reading(prefix) as reader:
        keys = reader.get_variable_to_shape_map()
        if not (counter := next((key + _VALUE for key in ("step", "optimizer/iter") if key + _VALUE in keys), None)):
            raise UsageError(f"{prefix} has no step, so it is not a checkpoint of nnU-Net. Check --ckpt_dir.")
        values = {"global_step": np.int64(reader.get_tensor(counter)), EPOCH_LOSS: np.zeros(2, np.float32)}
        for key in filter(None, map(_KEY.fullmatch, keys)):
            if "/instance_norm/" in key["variable"] and settings.norm != "instance":
                raise UsageError(f"{prefix} has instance norm, and not --norm={settings.norm}. Use --norm=instance.")
            name = key["variable"].replace("/norm/instance_norm/", "/norm/")
            if not key["slot"] or trains(settings):
                values[f"{name}/{key['slot']}" if key["slot"] else name] = reader.get_tensor(key[0])
    return values


def keras_best_score(checkpoint_dir: AnyPath) -> float | None:
    """That of the original's best checkpoint, which stays where it is. The last one may know of it too."""
    if not (best := _newest(checkpoint_dir / "best")):
        return None
    scores, key = [], f"dice_max/dice_max_weight{_VALUE}"
    for prefix in filter(None, (best, _newest(checkpoint_dir))):
        with _reading(prefix) as reader:
            scores += [float(reader.get_tensor(key))] if reader.has_tensor(key) else []
    return max(scores, default=None)


def _newest(folder: AnyPath) -> AnyPath | None:
    names = [name for path in folder.glob("ckpt-*.index") if (name := _FILE.fullmatch(path.name))]
    newest = max(names, key=lambda name: (name["kind"] == "last", int(name["number"])), default=None)
    return folder / newest["prefix"] if newest else None


@contextlib.contextmanager
def _reading(prefix: AnyPath) -> Iterator[Any]:
    import tensorflow as tf

    try:
        yield tf.compat.v1.train.NewCheckpointReader(str(prefix))
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UsageError(
            f"The checkpoint {prefix} is damaged: {reason}. Put back a good copy, or move it away."
        ) from None
