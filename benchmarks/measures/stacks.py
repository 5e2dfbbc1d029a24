"""Compares the throughput of the current stack with that of the classic stack."""

from collections.abc import Iterator

from benchmarks import environments
from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.measures.throughput import STEPS_PER_TURN
from benchmarks.running import Program


def current_against_classic(bench: Bench) -> Iterator[Figure]:
    current = environments.current_stack()
    for network in bench.networks:
        ours, theirs = Program([current, *bench.harness(network).words[1:]]), bench.harness(network)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, STEPS_PER_TURN[network])
        yield Figure(f"{TITLES[network]}, current stack against classic", "ex/s", *rates, at_least=0.97)
