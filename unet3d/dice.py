"""Dice scores of masks, and the table that lists them by case."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_harness import Params, Spread, csv_text
from unet3d.metric_names import ORIGINAL_DICE
from unet3d.results import write_dice_table
from unet3d.volumes.cases import Case
from unet3d.volumes.geometry import Array

Scores = tuple[Mapping[str, float], Sequence[float]]
"""A case's Dice scores by column name, and the scores that the rule of NVIDIA's trainer gives the case."""


def dice(mask: Array, truth: Array, if_both_empty: float = math.nan) -> float:
    """Returns the Dice score of two boolean arrays, or `if_both_empty` if neither has a true value."""
    total = np.count_nonzero(mask) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(mask & truth) / total if total else if_both_empty


def dice_by_class(mask: Array, labels: Array, classes: int, if_both_empty: float = math.nan) -> list[float]:
    """Returns the Dice score of each class, starting with the background."""
    return [dice(mask == number, labels == number, if_both_empty) for number in range(classes)]


def mean_of_defined(scores: Iterable[float]) -> float:
    """Returns the mean of the scores that are not NaN, or NaN if there are none.

    >>> mean_of_defined([0.5, math.nan, 1]), mean_of_defined([math.nan])
    (0.75, nan)
    """
    defined = [score for score in scores if not math.isnan(score)]
    return float(np.mean(defined)) if defined else math.nan


def means_over_cases(
    params: Params, score: Callable[[Case], Scores], classes: Sequence[str], spread: Spread | None
) -> dict[str, Any]:
    """Scores each validation case, writes the table of the scores, and returns their means as metrics.

    A column's mean leaves out the cases whose mask and label both lack the class. `mean_dice` is the mean of the means
    of `classes`, as in nnU-Net.
    """
    cases = params.cases.validation
    by_case, originals = zip(*(spread or map)(score, cases), strict=True)
    columns = list(by_case[0])
    rows = [
        [case.name, params.step, *(f"{scores[column]:.6f}" for column in columns)]
        for case, scores in zip(cases, by_case, strict=True)
    ]
    write_dice_table(params, csv_text([["case", "step", *columns], *rows]))
    means = {column: mean_of_defined(scores[column] for scores in by_case) for column in columns}
    mean_dice = mean_of_defined(means[name] for name in classes)
    return {**means, "mean_dice": mean_dice, ORIGINAL_DICE: np.mean(originals, axis=0).tolist()}
