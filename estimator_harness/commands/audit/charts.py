"""Draws the report's curves as SVG."""

import io
import itertools
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from estimator_harness.commands.audit.runs import Run
from estimator_harness.commands.audit.tables import printable
from estimator_harness.run_folder import metrics
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.history import Launch

# This is Okabe and Ito's palette, whose colours readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MOST_POINTS = 600
_MOST_MARKERS = 40
_LABEL_LENGTH = 34
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#ececec",
}
_CHANGE_LABEL: Any = {"xytext": (3, 0), "textcoords": "offset points", "rotation": 90, "va": "center", "size": 8}

Points = list[tuple[int, float]]


def colour_of(place: int) -> str:
    if place < len(_COLOURS):
        return _COLOURS[place]
    return matplotlib.colors.to_hex(tuple(matplotlib.colors.hsv_to_rgb((place * 0.618 % 1, 0.6, 0.7))))


def check_can_be_drawn(run: Run) -> None:
    """Reads every value that the charts need from a run, so that a damaged record fails before drawing begins."""
    for row in run.rows:
        list(map(float, (row["step"], *metrics.scalars(row).values())))
    for launch, _, _ in run.step_ranges:
        _label_of_changes(launch)


def charts(runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """Yields a title and an SVG for each metric: evaluation first, and the goal and the loss before the others."""
    curves: dict[tuple[str, str], dict[int, Points]] = defaultdict(lambda: defaultdict(list))
    for place, run in enumerate(runs):
        for row in run.rows:
            split = f"{row['split']} {row['eval_name']}" if "eval_name" in row else row["split"]
            for name, value in metrics.scalars(row).items():
                curves[split, name][place].append((row["step"], value))
    goals = {run.goal.metric for run in runs if run.goal}
    for split, name in sorted(curves, key=lambda key: (key[0], key[1] not in goals, key[1] != "loss", key[1])):
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
            svg = _chart(runs, curves[split, name])
        yield f"{split}: {name}", svg


def _chart(runs: Sequence[Run], curves: dict[int, Points]) -> str:
    figure = Figure(figsize=(4.8, 2.9), layout="constrained")
    axes = figure.add_subplot(xlabel="step")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for place, points in curves.items():
        steps, values = _thinned(sorted(points))
        marker = "o" if len(points) <= _MOST_MARKERS else ""
        axes.plot(steps, values, color=colour_of(place), linewidth=1.4, marker=marker, markersize=3)
        _mark_resumes(axes, runs[place], colour_of(place))
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = buffer.getvalue()
    # HTML needs no namespaces, and matplotlib's style rule would apply to the whole page.
    return re.sub(r' xmlns(:xlink)?="[^"]*"|<style.*?</style>', "", svg[svg.index("<svg") :], flags=re.DOTALL)


def _thinned(points: Points) -> tuple[list[int], list[float]]:
    """Reduces a long curve to the lowest and highest point of each stretch, so that spikes stay visible."""
    if len(points) > _MOST_POINTS:
        borders = np.linspace(0, len(points), _MOST_POINTS // 2 + 1, dtype=int)
        parts = (points[start:end] for start, end in itertools.pairwise(borders))
        extremes = (pick(part, key=lambda point: point[1]) for part in parts for pick in (min, max))
        points = sorted({points[0], *extremes, points[-1]})
    return [step for step, _ in points], [value for _, value in points]


def _mark_resumes(axes: Axes, run: Run, colour: str) -> None:
    for launch, step, _ in run.step_ranges:
        if not launch.start.resumed:
            continue
        changed = _label_of_changes(launch)
        line = axes.axvline(step, color=colour, linewidth=1, linestyle="--" if changed else ":", alpha=0.8)
        line.set_gid(f"{'change' if changed else 'resume'}-{step}")
        if changed:
            axes.annotate(changed, (step, 0.5), xycoords=axes.get_xaxis_transform(), color=colour, **_CHANGE_LABEL)


def _label_of_changes(launch: Launch) -> str:
    names = [change["flag"] for change in launch.non_free_changes] + ["code"] * bool(recorded_code.changes_of(launch))
    label = printable(", ".join(names))
    return label if len(label) <= _LABEL_LENGTH else f"{label[: _LABEL_LENGTH - 1]}…"
