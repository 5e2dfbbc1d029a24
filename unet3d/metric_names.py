"""The names under which evaluations report their Dice scores."""

import re
from collections.abc import Mapping
from typing import Any

ORIGINAL_DICE = "original_dice"
"""The key under which an evaluation row lists the scores by the rule of NVIDIA's trainer, for that trainer's log."""
_RESERVED_COLUMNS = {"", "case", "step", "split", "train_loss", "mean_dice", "whole_foreground", ORIGINAL_DICE}


def class_metrics(flags: Mapping[str, Any]) -> list[str]:
    """Returns the metric name of each class's Dice score, starting with the background.

    The names are L0, L1 and so on if the class names are missing, repeated, or clash with another column.

    >>> class_metrics({"n_class": 2, "class_names": ["background", "Left atrium"]})
    ['background', 'left_atrium']
    """
    names = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in flags["class_names"]]
    is_usable = len(set(names) - _RESERVED_COLUMNS) == len(names) == flags["n_class"]
    return names if is_usable else [f"L{number}" for number in range(flags["n_class"])]
