"""Compares the throughput of the current stack with that of the classic stack."""

from collections.abc import Iterator

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.measures.throughput import STEPS_PER_TURN
from benchmarks.running import ROOT, Failed, Program


def current_against_classic(bench: Bench) -> Iterator[Figure]:
    if not (current := ROOT / ".venv-current" / "bin" / "python").exists():
        raise Failed("The current stack is not installed. `./run.sh --stack=current doctor` installs it.")
    for network in bench.networks:
        ours, theirs = Program([current, *bench.harness(network).words[1:]]), bench.harness(network)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, STEPS_PER_TURN[network])
        yield Figure(f"{TITLES[network]}, current stack against classic", "ex/s", *rates)
