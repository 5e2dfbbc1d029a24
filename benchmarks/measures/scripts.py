"""Compares unchanged TF1 scripts under `run --tf1`, on both stacks, with the same files on TensorFlow 1.15."""

import itertools
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import environments
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.running import Program, Stamp, turns_of


class _Script(NamedTuple):
    title: str
    steps_per_cycle: int
    least_speed: float


_SCRIPTS = {
    "cnn": _Script("CNN", 7, 1.5),
    "bert": _Script("Small BERT", 5, 1.0),
    "tagger": _Script("LSTM tagger", 11, 1.0),
}
_OLD = "TensorFlow 1.15"


def against_tensorflow_1(bench: Bench) -> Iterator[Figure]:
    """Each turn is one cycle of `train_and_evaluate`. Its median step gives the speed, and the rest of it is lost."""
    under_run = ("-m", "estimator_harness", "run", "--tf1", "--seed=0")
    starts: dict[str, list[str | Path]] = {
        _OLD: [environments.tensorflow_1()],
        "classic": [sys.executable, *under_run],
        "current": [environments.current_stack(), *under_run],
    }
    for name, script in list(_SCRIPTS.items())[: 1 if bench.is_quick else None]:
        words = ("-m", f"benchmarks.baselines.scripts_of_2018.{name}", f"--steps_per_cycle={script.steps_per_cycle}")
        programs = {
            side: Program([*start, *words, f"--model_dir={bench.new_folder()}"]) for side, start in starts.items()
        }
        turns = turns_of(programs, 2 if bench.is_quick else 7, script.steps_per_cycle, script.steps_per_cycle + 2)
        speeds, lost, fixed = (
            {side: list(map(of, turns[side])) for side in turns} for of in (_speed, _lost, _fixed_cost)
        )
        for stack in ("classic", "current"):
            title = f"{script.title}, {stack} stack against {_OLD}"
            yield Figure(title, "steps/s", speeds[stack], speeds[_OLD], at_least=script.least_speed)
            yield Figure("The same, time lost in a cycle", "s", lost[stack], lost[_OLD], at_most=0.5)
            yield Figure("The same, without the evaluated batches", "s", fixed[stack], fixed[_OLD], at_most=0.5)


def _intervals(turn: list[Stamp], event: str) -> list[float]:
    return [b - a for a, b in itertools.pairwise(stamp.time for stamp in turn if stamp.event == event)]


def _speed(turn: list[Stamp]) -> float:
    return 1 / statistics.median(_intervals(turn, "step"))


def _lost(turn: list[Stamp]) -> float:
    steps = _intervals(turn, "step")
    return sum(steps) - len(steps) * statistics.median(steps)


def _fixed_cost(turn: list[Stamp]) -> float:
    """Returns what a cycle would lose with an evaluation of one batch."""
    return _lost(turn) - sum(_intervals(turn, "evaluated"))
