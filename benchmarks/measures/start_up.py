"""Measures the time from the launch to the end of the first step."""

from collections.abc import Iterator

from benchmarks.bench import TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import Program, Running


def first_step(program: Program) -> float:
    with Running(program) as run:
        return run.take("step", 1)[0].time - run.began


def against_estimator(bench: Bench) -> Iterator[Figure]:
    for network in bench.estimator_networks:
        resumed = (bench.harness(network), bench.estimator(network, "--steps=2"))
        # These two launches also fill the caches, ours of the data's index and the system's of its files.
        with Running(resumed[0]) as run:
            run.take("step", 2)
            run.preempt()
        with Running(resumed[1]) as run:
            run.finish()
        seconds: list[list[float]] = [[], [], [], []]
        for _ in range(bench.launches):
            programs = (bench.harness(network), bench.estimator(network), *resumed)
            for series, program in zip(seconds, programs, strict=True):
                series.append(first_step(program))
        yield Figure(f"First step of {TITLES[network]}, fresh", "s", seconds[0], seconds[1], at_most=1.0)
        yield Figure(f"First step of {TITLES[network]}, resumed", "s", seconds[2], seconds[3], at_most=1.0)
