"""Passes over the validation images: which are made, and how they become a row of metrics."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from resnet_like.efficientnet.variables import EMA, RAW

MEASURES = ("loss", "accuracy", "accuracy_top_5")


class Evaluated(NamedTuple):
    weights: str
    results: Mapping[str, float]
    timing: Mapping[str, float]
    """It goes to the log alone, as a resumed run's rows must equal an unbroken one's."""


def as_row(passes: Sequence[Evaluated], ranking_weights: str) -> dict[str, float]:
    by_weights = {each.weights: each.results for each in passes}
    both = {f"{weights}_{name}": value for weights, results in by_weights.items() for name, value in results.items()}
    return {**by_weights[ranking_weights], **(both if EMA in by_weights else {})}


def passes_in(row: Mapping[str, Any]) -> list[Evaluated]:
    """Of an evaluation that an earlier launch made."""
    prefixes = {RAW: f"{RAW}_", EMA: f"{EMA}_"} if f"{EMA}_loss" in row else {RAW: ""}
    found = {weights: prefix for weights, prefix in prefixes.items() if f"{prefix}loss" in row}
    return [
        Evaluated(w, {name: row[prefix + name] for name in MEASURES if prefix + name in row}, {})
        for w, prefix in found.items()
    ]


def better_weights(passes: Sequence[Evaluated]) -> str:
    """The averages only if they have beaten the raw weights."""
    accuracy = {each.weights: each.results["accuracy"] for each in passes}
    return EMA if accuracy.keys() == {RAW, EMA} and accuracy[EMA] > accuracy[RAW] else RAW
