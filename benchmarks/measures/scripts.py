"""Compares unchanged TF1 scripts under `run --tf1`, on both stacks, with the same files on TensorFlow 1.15."""

import itertools
import statistics
import sys
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import environments
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.running import Program, turns_of


class _Script(NamedTuple):
    title: str
    steps_per_cycle: int
    least_speed: float


_SCRIPTS = {
    "cnn": _Script("CNN", 10, 1.5),
    "bert": _Script("Small BERT", 6, 1.0),
    "tagger": _Script("LSTM tagger", 12, 1.0),
}
_OLD = "TensorFlow 1.15"


def against_tensorflow_1(bench: Bench) -> Iterator[Figure]:
    """Each turn is one cycle of `train_and_evaluate`. Its median step gives the speed, and the rest of it is lost."""
    under_run = ("-m", "estimator_harness", "run", "--tf1", "--seed=0")
    starts = {
        _OLD: [environments.tensorflow_1()],
        "classic": [sys.executable, *under_run],
        "current": [environments.current_stack(), *under_run],
    }
    for name, script in list(_SCRIPTS.items())[: 1 if bench.is_quick else None]:
        words = ("-m", f"benchmarks.baselines.scripts_of_2018.{name}", f"--steps_per_cycle={script.steps_per_cycle}")
        programs = {
            side: Program([*start, *words, f"--model_dir={bench.new_folder()}"]) for side, start in starts.items()
        }
        turns = turns_of(programs, 2 if bench.is_quick else 11, script.steps_per_cycle, script.steps_per_cycle + 2)
        steps = {side: [[b - a for a, b in itertools.pairwise(turn)] for turn in turns[side]] for side in turns}
        speeds = {side: [1 / statistics.median(turn) for turn in steps[side]] for side in steps}
        lost = {side: [sum(turn) - len(turn) * statistics.median(turn) for turn in steps[side]] for side in steps}
        for stack in ("classic", "current"):
            title = f"{script.title}, {stack} stack against {_OLD}"
            yield Figure(title, "steps/s", speeds[stack], speeds[_OLD], at_least=script.least_speed)
            yield Figure(f"{title}, time lost in a cycle", "s", lost[stack], lost[_OLD], at_most=0.5)
