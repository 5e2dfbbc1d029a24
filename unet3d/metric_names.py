"""The names under which evaluations report their Dice scores."""

import re
from collections.abc import Mapping
from typing import Any

ORIGINAL_DICE = "original_dice"
"""The key of an evaluation row that lists the scores by the original trainer's rule, which its log shows."""
_OTHER_COLUMNS = {"", "case", "step", "split", "train_loss", "mean_dice", "whole_foreground", ORIGINAL_DICE}


def class_metrics(flags: Mapping[str, Any]) -> list[str]:
    """What each class's Dice is called, from class 0. Names that cannot serve give way to L0, L1 and so on.

    >>> class_metrics({"n_class": 2, "class_names": ["background", "Left atrium"]})
    ['background', 'left_atrium']
    """
    names = [re.sub(r"\W+", "_", name.lower()).strip("_") for name in flags["class_names"]]
    is_usable = len(set(names) - _OTHER_COLUMNS) == len(names) == flags["n_class"]
    return names if is_usable else [f"L{number}" for number in range(flags["n_class"])]
