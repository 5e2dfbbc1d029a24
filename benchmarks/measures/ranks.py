"""Compares two ranks on one core each with two processes that wait for each other but exchange nothing."""

import os
from collections.abc import Iterator

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import Failed, Program
from estimator_harness.distributed import transport

TRANSPORTS = {"mpi": "MPI", "horovod": "Horovod"}
_FIRST_FLAG = 4  # After python, -m, the probe and the workload.


def against_no_exchange(bench: Bench) -> Iterator[Figure]:
    lack = transport.why_not_horovod()
    if lack and "horovod" in bench.transports:
        raise Failed(". ".join(lack))
    if len(os.sched_getaffinity(0)) < 2:
        raise Failed("Two ranks need two cores.")
    names = bench.transports or [name for name in TRANSPORTS if name == "mpi" or not lack]
    for network in bench.estimator_networks:
        programs = {name: _two_ranks(bench, network, name) for name in names}
        # The most that ranks could reach: busy cores slow each other, and a step waits for the slower.
        programs["lockstep"] = bench.harness(network, probe="in_lockstep")
        programs["alone"] = bench.harness(network, probe="on_one_core")
        rates = bench.rates_by_name(programs, 2 * RECIPES[network].batch, steps=1 if network == "resnet50" else 2)
        for name in names:
            title = f"{TITLES[network]} on two ranks over {TRANSPORTS[name]}, against two that exchange nothing"
            target = None if name == "horovod" else 0.9 if network == "unet3d" else 0.95
            yield Figure(title, "ex/s", rates[name], rates["lockstep"], target)
        yield Figure("Two that exchange nothing, against twice one", "ex/s", rates["lockstep"], rates["alone"])


def _two_ranks(bench: Bench, network: str, name: str) -> Program:
    # Segmenters count the batch per rank.
    whole = [f"--batch_size={2 * RECIPES[network].batch}"] if network.startswith("resnet") else []
    words = list(bench.harness(network, *whole, probe="on_one_core").words)
    words[_FIRST_FLAG:_FIRST_FLAG] = ["-np", "2"]
    return Program(words, {transport.VARIABLE: name})
