"""Measures the time that training loses between its steps."""

import itertools
import statistics
from collections.abc import Iterator

from benchmarks import made_data
from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.probes.blocking_save import PHASES, STEPS_PER_PHASE
from benchmarks.running import Program, Running

_SMALL_BATCH = "--batch_size=4"
"""A small batch, which leaves a checkpoint as large and makes the time between steps easier to measure."""
_STEPS_PER_CYCLE = 10


def per_step(bench: Bench) -> Iterator[Figure]:
    """Compares the mean time of a step with a bare `session.run`, at the CIFAR recipe's batch size.

    It uses means, so that the steps which write a summary count too.
    """
    means: dict[str, list[float]] = {"inside": [], "bare": []}
    for _ in range(bench.launches):
        with Running(bench.harness("resnet20", "--batch_size=50", probe="bare_steps")) as run:
            run.take("bare", 20 if bench.is_quick else 100)
        for event, series in means.items():
            series.append(1000 * statistics.mean(run.values(event)))
    yield Figure("Step, against a bare `session.run`", "ms", means["inside"], means["bare"], at_most=1.03)


def per_checkpoint(bench: Bench) -> Iterator[Figure]:
    every = f"--save_checkpoints_steps={len(PHASES) * STEPS_PER_PHASE}"
    with Running(
        bench.harness("resnet50", _SMALL_BATCH, every, "--keep_checkpoint_max=1", probe="blocking_save")
    ) as run:
        run.take(f"phase:{PHASES[-1]}", 2 if bench.is_quick else 9)
    stalls = [[1000 * each for each in run.values(f"stall:{kind}")] for kind in PHASES[:2]]
    yield Figure("Stall for a checkpoint, against `Saver.save`", "ms", stalls[0], stalls[1], at_most=0.25)
    usual = statistics.median(run.values(f"phase:{PHASES[-1]}"))
    lost = [[1000 * (each - usual) for each in run.values(f"phase:{kind}")] for kind in PHASES[:2]]
    yield Figure("The same, with the slowing of the next steps", "ms", lost[0], lost[1])


def per_evaluation(bench: Bench) -> Iterator[Figure]:
    """Compares the time that an evaluation cycle loses, including its one batch, with plain Estimator's.

    The first cycle builds the graph, and does not count.
    """
    folder = bench.new_folder()
    data = made_data.image_folders(folder, made_data.IMAGENET_SIZE, classes=4, per_class=_STEPS_PER_CYCLE)
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(bench.launches):
        ours.append(_lost(bench.harness("resnet50", _SMALL_BATCH, "--epochs_between_evals=1", data=data), cycles=3))
        plain = bench.estimator("resnet50", _SMALL_BATCH, f"--steps={_STEPS_PER_CYCLE}", "--cycles=9", data=data)
        theirs.append(_lost(plain, cycles=1))
    yield Figure("Lost in an evaluation cycle, against Estimator", "s", ours, theirs, at_most=0.1)


def _lost(program: Program, cycles: int) -> float:
    with Running(program) as run:
        times = [stamp.time for stamp in run.take("step", (cycles + 2) * _STEPS_PER_CYCLE)][2 * _STEPS_PER_CYCLE - 1 :]
    seconds = [after - before for before, after in itertools.pairwise(times)]
    undisturbed = [each for place, each in enumerate(seconds) if place % _STEPS_PER_CYCLE >= _STEPS_PER_CYCLE // 2]
    return (sum(seconds) - len(seconds) * statistics.median(undisturbed)) / cycles
