"""Two Horovod ranks on a core each, against twice what one process does on one core."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import Failed, Program


def two_against_one(bench: Bench) -> Iterator[Figure]:
    if not (horovodrun := Path(sys.executable).with_name("horovodrun")).exists():
        raise Failed("Horovod is not installed. `./run.sh horovod` builds it.")
    if len(os.sched_getaffinity(0)) < 2:
        raise Failed("Two ranks need two cores.")
    for network in bench.networks:
        batch = RECIPES[network].batch
        whole = [f"--batch_size={2 * batch}"] if network.startswith("resnet") else []  # The others' is a rank's.
        two = bench.harness(network, *whole, probe="on_one_core")
        programs = {
            "ours": Program([horovodrun, "--gloo", "-np", "2", *two.words]),
            "theirs": bench.harness(network, probe="on_one_core"),
        }
        rates = bench.rates(programs, 2 * batch, steps=1 if network == "resnet50" else 2)
        yield Figure(f"{TITLES[network]} on two ranks, against twice one", "ex/s", *rates.values(), 0.85)
