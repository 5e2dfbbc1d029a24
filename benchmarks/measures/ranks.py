"""Compares two Horovod ranks on one core each with twice the rate of one process on one core."""

import os
from collections.abc import Iterator

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import Failed, Program
from estimator_harness.distributed.joining import why_not_horovod

_FIRST_FLAG = 4  # After python, -m, the probe and the workload.


def two_against_one(bench: Bench) -> Iterator[Figure]:
    if lack := why_not_horovod():
        raise Failed(". ".join(lack))
    if len(os.sched_getaffinity(0)) < 2:
        raise Failed("Two ranks need two cores.")
    for network in bench.networks:
        batch = RECIPES[network].batch
        whole = [f"--batch_size={2 * batch}"] if network.startswith("resnet") else []  # Segmenters count per rank.
        two = list(bench.harness(network, *whole, probe="on_one_core").words)
        two[_FIRST_FLAG:_FIRST_FLAG] = ["-np", "2"]
        programs = {
            "ranks": Program(two),
            "alone": bench.harness(network, probe="on_one_core"),
            # The most that ranks could reach: busy cores slow each other, and a step waits for the slower.
            "lockstep": bench.harness(network, probe="in_lockstep"),
        }
        rates = bench.rates_by_name(programs, 2 * batch, steps=1 if network == "resnet50" else 2)
        yield Figure(f"{TITLES[network]} on two ranks, against twice one", "ex/s", rates["ranks"], rates["alone"], 0.85)
        yield Figure("The same in lockstep, without an exchange", "ex/s", rates["lockstep"], rates["alone"])
