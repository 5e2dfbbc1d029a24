"""Compares the step time of an unchanged script under `run` with that under `run --plain`."""

import sys
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.running import Program, take_turns

_MODELS = {"text": "a small text model", "images": "a small convolutional network"}
_STEPS_PER_TURN = 100
"""Estimator writes a summary every 100 steps, so each turn has one."""


def against_plain(bench: Bench) -> Iterator[Figure]:
    for model, title in _MODELS.items():
        script = ("-m", "benchmarks.baselines.plain_script", model)
        programs = {
            name: Program([sys.executable, "-m", "estimator_harness", "run", option, *script, bench.new_folder()])
            for name, option in (("run", "--seed=0"), ("plain", "--plain"))
        }
        seconds = take_turns(programs, turns=2 if bench.is_quick else 21, steps=_STEPS_PER_TURN, warm_up=20)
        ours, theirs = ([1000 * each for each in seconds[name]] for name in programs)
        yield Figure(f"Step of {title}, `run` against `run --plain`", "ms", ours, theirs, at_most=1.05)
