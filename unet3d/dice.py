"""Dice scores of masks, and the table that lists them by case."""

import csv
import io
from collections.abc import Callable, Mapping

import numpy as np

from estimator_harness import Params, Spread, as_path, warn, write_file
from unet3d.flags import DICE_TABLE
from unet3d.volumes.cases import Case
from unet3d.volumes.geometry import Array
from unet3d.volumes.survey import some_of


def dice(mask: Array, truth: Array, if_both_empty: float = 1.0) -> float:
    """Of two boolean arrays."""
    total = np.count_nonzero(mask) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(mask & truth) / total if total else if_both_empty


def dice_by_class(mask: Array, labels: Array, classes: int, if_both_empty: float = 1.0) -> list[float]:
    """From class 0."""
    return [dice(mask == number, labels == number, if_both_empty) for number in range(classes)]


def means_over_cases(
    params: Params, score: Callable[[Case], Mapping[str, float]], spread: Spread | None
) -> dict[str, float]:
    """Each held-out case counts once. The cases' own scores go to the run's table."""
    cases = params.cases.validation
    scores = list(zip((case.name for case in cases), (spread or map)(score, cases), strict=True))
    if seen := params.cases.trained_on(params.trained_on):
        warn(
            f"{len(seen)} of the {len(scores)} scored cases ({some_of(seen)}) have the name or content of cases that "
            "the network was trained on, so the score may be too high. Check --fold and the data."
        )
    text = io.StringIO()
    columns = list(scores[0][1])
    rows = ([name, params.step, *(f"{of_case[column]:.6f}" for column in columns)] for name, of_case in scores)
    csv.writer(text, lineterminator="\n").writerows([["case", "step", *columns], *rows])
    if params.model_dir and not params.benchmark:
        path = as_path(params.model_dir) / DICE_TABLE
        try:
            write_file(path, text.getvalue().encode(errors="backslashreplace"))
        except OSError as error:  # A run in a read-only folder can still be scored.
            warn(f"{path} cannot be written: {error.strerror}.")
    return {column: float(np.mean([of_case[column] for _, of_case in scores])) for column in columns}
