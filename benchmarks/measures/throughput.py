"""Measures training throughput in examples per second, including the input and its augmentation."""

import dataclasses
import statistics
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import turns_of
from estimator_harness.hardware.cpu_kernels.choice import SWITCH
from estimator_harness.hardware.precision import has_bfloat16_instructions

STEPS_PER_TURN = {"resnet20": 3, "resnet50": 2, "efficientnet": 2, "unet3d": 2, "nnunet": 2}
_OVER_PYTORCH = {"resnet20": 1.3, "resnet50": 1.3, "efficientnet": 1.3, "unet3d": 1.75, "nnunet": 1.5}
_OVER_STOCK_KERNELS = {"resnet20": 1.6, "resnet50": 1.3, "unet3d": 4.0, "nnunet": 1.0}
_AS_AN_OLDER_CPU = {"ONEDNN_MAX_CPU_ISA": "AVX2"}


def against_pytorch(bench: Bench) -> Iterator[Figure]:
    """Compares with the faster of eager and compiled PyTorch, in float32 and, where the CPU has it, in bfloat16."""
    for network in bench.networks:
        yield _against_the_best_pytorch(bench, network, in_bfloat16=False)
        if has_bfloat16_instructions():
            yield _against_the_best_pytorch(bench, network, in_bfloat16=True)


def _against_the_best_pytorch(bench: Bench, network: str, *, in_bfloat16: bool) -> Figure:
    flags, options = (["--use_amp", "--amp_dtype=bfloat16"], ["--bfloat16"]) if in_bfloat16 else ([], [])
    programs = {
        "ours": bench.harness(network, *flags),
        "eager": bench.pytorch(network, *options),
        "compiled": bench.pytorch(network, *options, "--compile"),
    }
    rates = bench.rates_by_name(programs, RECIPES[network].batch, STEPS_PER_TURN[network])
    best = max(("eager", "compiled"), key=lambda mode: statistics.median(rates[mode]))
    name = f"{TITLES[network]} in {'bfloat16' if in_bfloat16 else 'float32'}, against {best} PyTorch"
    return Figure(name, "ex/s", rates["ours"], rates[best], 1.0 if in_bfloat16 else _OVER_PYTORCH[network])


def against_tensorflow_s_kernels(bench: Bench) -> Iterator[Figure]:
    """Compares the speed and the peak memory of the harness with its own CPU kernels and without them."""
    for network in bench.networks:
        programs = {
            "own": bench.harness(network),
            "stock": dataclasses.replace(bench.harness(network), variables={SWITCH: "0"}),
        }
        turns = turns_of(programs, 2 if bench.is_quick else 7, STEPS_PER_TURN[network], warm_up=3)
        work = RECIPES[network].batch * STEPS_PER_TURN[network]
        rates = ([work / (turn[-1].time - turn[0].time) for turn in turns[side]] for side in programs)
        yield Figure(f"{TITLES[network]}, against TensorFlow's kernels", "ex/s", next(rates), next(rates), at_least=1.0)
        peaks = ([turns[side][-1][-1].value / 1e6] for side in programs)
        yield Figure("The same, peak memory", "MB", next(peaks), next(peaks), at_most=1.1)


def against_estimator(bench: Bench) -> Iterator[Figure]:
    has_onednn = _stock_tensorflow_uses_onednn()
    for network in bench.estimator_networks:
        ours, theirs = bench.harness(network), bench.estimator(network)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, STEPS_PER_TURN[network])
        target = 1.0 if has_onednn else _OVER_STOCK_KERNELS[network]
        yield Figure(f"{TITLES[network]}, against Estimator", "ex/s", *rates, target)


def as_on_an_older_cpu(bench: Bench) -> Iterator[Figure]:
    """Compares with Estimator while both are limited to AVX2, on which stock TensorFlow does not use oneDNN."""
    for network in bench.estimator_networks if _stock_tensorflow_uses_onednn() else ():
        stock = {**_AS_AN_OLDER_CPU, "TF_ENABLE_ONEDNN_OPTS": "0"}
        ours = dataclasses.replace(bench.harness(network), variables=_AS_AN_OLDER_CPU)
        theirs = dataclasses.replace(bench.estimator(network), variables=stock)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, steps=3 if network == "resnet20" else 1)
        name = f"{TITLES[network]}, against Estimator, as on AVX2"
        yield Figure(name, "ex/s", *rates, _OVER_STOCK_KERNELS[network])


def _stock_tensorflow_uses_onednn() -> bool:
    question = "import tensorflow; from estimator_harness.tf1 import internals; print(internals.onednn_is_on())"
    return "True" in subprocess.check_output([sys.executable, "-c", question], stderr=subprocess.DEVNULL, text=True)
