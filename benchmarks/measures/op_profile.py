"""Measures how close each network comes to the machine's rate of matrix products, and where a step's time goes."""

import statistics
from collections import Counter
from collections.abc import Iterator

from benchmarks.bench import TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.measures.throughput import STEPS_PER_TURN
from benchmarks.probes import matrix_product
from benchmarks.running import Running, take_turns

# The first match counts.
_KINDS = {
    "Filter gradients": ("BackpropFilter",),
    "Input gradients": ("BackpropInput",),
    "Convolutions": ("Conv", "MatMul"),
    "Normalization": ("BatchNorm",),
    "Element-wise": ("Formula",),
    "Optimizer": ("Apply", "L2Loss"),
    "Waiting for input": ("Iterator",),
    "Other": ("",),
}


def share_of_the_machine(bench: Bench) -> Iterator[Figure | str]:
    rows = []
    for network in bench.networks:
        # One operation at a time, or their times would overlap.
        with Running(bench.harness(network, "--inter_op_parallelism_threads=1", probe="op_times")) as run:
            run.take("step", 5 if bench.is_quick else 12)
        seconds: Counter[str] = Counter()
        for op in {stamp.event for stamp in run.seen if stamp.event.startswith("op:")}:
            kind = next(kind for kind, parts in _KINDS.items() if any(part in op for part in parts))
            seconds[kind] += statistics.median(run.values(op))  # type: ignore[assignment]
        rows.append([TITLES[network], *(f"{seconds[kind] / seconds.total():.0%}" for kind in _KINDS)])

        programs = {"network": bench.harness(network), "product": bench.probe("matrix_product")}
        turns = take_turns(programs, turns=2 * bench.launches, steps=STEPS_PER_TURN[network])
        ours = [run.values("operations")[0] / each / 1e9 for each in turns["network"]]
        most = [matrix_product.OPERATIONS / each / 1e9 for each in turns["product"]]
        yield Figure(f"{TITLES[network]}, against a matrix product", "GFLOP/s", ours, most)
    header = ["Share of a step", *_KINDS]
    yield "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
