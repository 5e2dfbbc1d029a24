"""The variable names in a checkpoint of `unet3d`, and the flags that they reveal."""

from collections.abc import Mapping, Sequence
from typing import Any

NORM_SCOPES = {"instancenorm": "InstanceNorm", "groupnorm": "GroupNorm", "batchnorm": "batch_normalization"}


def is_training_only(name: str) -> bool:
    return name.rpartition("/")[2] in ("Adam", "Adam_1", "beta1_power", "beta2_power")


def flags_of_checkpoint(shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
    """Returns the network flags that a checkpoint's variables imply, or none if it holds another network."""
    if not (shapes.get("conv3d/kernel") and shapes.get("conv3d_22/bias")):
        return {}
    norms = [name for name, scope in NORM_SCOPES.items() if f"{scope}/gamma" in shapes]
    return {
        "revision": "2020" if "conv3d/bias" in shapes else "latest",
        "in_channels": shapes["conv3d/kernel"][-2],
        "base_channels": shapes["conv3d/kernel"][-1],
        "n_class": shapes["conv3d_22/bias"][0],
        **({"normalization": norms[0]} if norms else {}),
    }
