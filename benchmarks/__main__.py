"""Measures the harness on this machine, and prints Markdown tables. Leave the machine idle meanwhile."""

import argparse
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bench import TITLES, Bench
from benchmarks.figures import HEADER, Figure
from benchmarks.measures import (
    growth,
    input_speed,
    op_profile,
    overheads,
    plain_scripts,
    ranks,
    resuming,
    scripts,
    stacks,
    start_up,
    throughput,
    volume_memory,
)
from benchmarks.running import Failed
from estimator_harness import compat
from estimator_harness.run_folder.provenance import machine

MEASURES: dict[str, Callable[[Bench], Iterator[Figure | str]]] = {
    "pytorch": throughput.against_pytorch,
    "kernels": throughput.against_tensorflow_s_kernels,
    "estimator": throughput.against_estimator,
    "avx2": throughput.as_on_an_older_cpu,
    "step": overheads.per_step,
    "scripts": scripts.against_tensorflow_1,
    "plain": plain_scripts.against_plain,
    "checkpoint": overheads.per_checkpoint,
    "evaluation": overheads.per_evaluation,
    "launch": start_up.against_estimator,
    "input": input_speed.against_tf_data,
    "ranks": ranks.against_no_exchange,
    "images": growth.with_ten_times_the_images,
    "volumes": volume_memory.with_ten_times_the_cases,
    "resume": resuming.at_ten_times_the_steps,
    "stacks": stacks.current_against_classic,
    "profile": op_profile.share_of_the_machine,
}
_MOST_STOLEN = 0.05


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run.sh bench", description=__doc__)
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help=f"what to measure; default: all of {', '.join(MEASURES)}"
    )
    parser.add_argument("--quick", action="store_true", help="measure briefly, and by default only resnet20")
    parser.add_argument("--network", action="append", choices=TITLES, help="a network to measure; may be repeated")
    parser.add_argument(
        "--transport",
        action="append",
        default=[],
        choices=ranks.TRANSPORTS,
        help="what connects the ranks in `ranks`; may be repeated; default: each that is installed",
    )
    parser.add_argument(
        "--cifar",
        type=_holding("train"),
        help="a folder with 32x32 images in train/<class>/; default: synthetic images",
    )
    parser.add_argument(
        "--hippocampus",
        type=_holding("dataset.json"),
        help="the folder of the Decathlon's hippocampus task; default: synthetic cases",
    )
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.measures if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]}. Choose from {', '.join(MEASURES)}.")
    if not compat.is_classic() and options.measures != ["ranks"]:
        parser.error("plain Estimator needs TensorFlow 2.15. Use ./run.sh --stack=classic bench.")
    return options


def _holding(part: str) -> Callable[[str], Path]:
    def folder(text: str) -> Path:
        if not (Path(text) / part).exists():
            raise argparse.ArgumentTypeError(f"{text} has no {part}. Name the folder that holds it.")
        return Path(text).resolve()

    return folder


def _stolen_seconds() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def main() -> int:
    options, hardware = _options(), machine.hardware()
    print(f"{hardware['cores']} cores of {hardware['cpu']} ({hardware['cpu_features']})\n\n{HEADER}", flush=True)
    tables, failures = [], 0
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        # Killed programs then leave nothing behind, and both sides use the CPU.
        os.environ.update(TMPDIR=scratch, XDG_CACHE_HOME=scratch, CUDA_VISIBLE_DEVICES="", TF_CPP_MIN_LOG_LEVEL="3")
        networks = options.network or list(TITLES)[: 1 if options.quick else None]
        bench = Bench(Path(scratch), options.quick, networks, options.cifar, options.hippocampus, options.transport)
        for name in options.measures or MEASURES:
            before = _stolen_seconds(), time.monotonic()
            try:
                for result in MEASURES[name](bench):
                    if isinstance(result, Figure):
                        print(result.row(), flush=True)
                    else:
                        tables.append(result)
            except Failed as reason:
                failures += 1
                print(f"{name} is not measured. {reason}", file=sys.stderr)
            stolen = (_stolen_seconds() - before[0]) / max(1, time.monotonic() - before[1]) / (os.cpu_count() or 1)
            if stolen > _MOST_STOLEN:
                print(
                    f"During {name}, other virtual machines took {stolen:.0%} of the CPU. Repeat it.", file=sys.stderr
                )
            shutil.rmtree(bench.scratch / "runs", ignore_errors=True)
    print("".join(f"\n{table}\n" for table in tables), end="")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
