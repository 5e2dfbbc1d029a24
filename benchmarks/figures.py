"""A comparison of two series of measurements, as a row of a Markdown table."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

HEADER = "| Measure | Here | Against | Ratio | Middle half | Target |\n|---|---|---|---|---|---|"


class Figure(NamedTuple):
    name: str
    unit: str
    ours: Sequence[float]
    theirs: Sequence[float]
    """The baseline's measurements. Each was taken right beside the one at the same index of `ours`."""
    at_least: float | None = None
    at_most: float | None = None

    def row(self) -> str:
        """Returns the Markdown row. Its ratio is the median of the pairs' ratios, which resists slow spells."""
        ratios = [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        ratio, spread, target = statistics.median(ratios), "", ""
        if len(ratios) > 1:
            low, _, high = statistics.quantiles(ratios, method="inclusive")
            spread = f"{low:.2f} to {high:.2f}"
        if self.at_least is not None:
            target = f"≥ {self.at_least}" + ", **missed**" * (ratio < self.at_least)
        if self.at_most is not None:
            target = f"≤ {self.at_most}" + ", **missed**" * (ratio > self.at_most)
        sides = (f"{rounded(statistics.median(series))} {self.unit}" for series in (self.ours, self.theirs))
        return f"| {' | '.join([self.name, *sides, f'{ratio:.2f}', spread, target])} |"


def rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
