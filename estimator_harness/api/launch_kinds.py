"""Lets a workload find out whether its flags ask for training."""

from collections.abc import Mapping
from typing import Any

_INSTEAD_OF_TRAINING = ("eval_only", "export_only", "predict_only", "predict_dir")


def trains(flags: Mapping[str, Any]) -> bool:
    """Returns whether the flags ask for training steps, and not only for an evaluation, an export or a prediction.

    A prediction is recognized by a flag `--predict_only` or `--predict_dir`, if the workload has one.

    >>> trains({"eval_only": False, "export_only": False}), trains({"predict_dir": "photos"})
    (True, False)
    """
    return not any(flags[name] for name in _INSTEAD_OF_TRAINING if name in flags)
