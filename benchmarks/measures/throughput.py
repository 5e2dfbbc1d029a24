"""Measures training throughput in examples per second, including the input and its augmentation."""

import dataclasses
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.bench import RECIPES, TITLES, Bench
from benchmarks.figures import Figure

STEPS_PER_TURN = {"resnet20": 3, "resnet50": 2, "unet3d": 2, "nnunet": 2}
_OVER_PYTORCH = {"resnet20": 1.0, "resnet50": 1.0, "unet3d": 1.2, "nnunet": 1.2}
_OVER_STOCK_KERNELS = {"resnet20": 1.6, "resnet50": 1.3, "unet3d": 4.0, "nnunet": 1.0}
_AS_AN_OLDER_CPU = {"ONEDNN_MAX_CPU_ISA": "AVX2"}


def against_pytorch(bench: Bench) -> Iterator[Figure]:
    for network in bench.networks:
        ours, theirs = bench.harness(network), bench.pytorch(network)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, STEPS_PER_TURN[network])
        yield Figure(f"{TITLES[network]}, against PyTorch", "ex/s", *rates, _OVER_PYTORCH[network])


def against_estimator(bench: Bench) -> Iterator[Figure]:
    has_onednn = _stock_tensorflow_uses_onednn()
    for network in bench.networks:
        ours, theirs = bench.harness(network), bench.estimator(network)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, STEPS_PER_TURN[network])
        target = 1.0 if has_onednn else _OVER_STOCK_KERNELS[network]
        yield Figure(f"{TITLES[network]}, against Estimator", "ex/s", *rates, target)


def as_on_an_older_cpu(bench: Bench) -> Iterator[Figure]:
    """Compares with Estimator while both are limited to AVX2, on which stock TensorFlow does not use oneDNN."""
    for network in bench.networks if _stock_tensorflow_uses_onednn() else ():
        stock = {**_AS_AN_OLDER_CPU, "TF_ENABLE_ONEDNN_OPTS": "0"}
        ours = dataclasses.replace(bench.harness(network), variables=_AS_AN_OLDER_CPU)
        theirs = dataclasses.replace(bench.estimator(network), variables=stock)
        rates = bench.rates(ours, theirs, RECIPES[network].batch, steps=3 if network == "resnet20" else 1)
        name = f"{TITLES[network]}, against Estimator, as on AVX2"
        yield Figure(name, "ex/s", *rates, _OVER_STOCK_KERNELS[network])


def _stock_tensorflow_uses_onednn() -> bool:
    question = "import tensorflow; from estimator_harness.tf1 import internals; print(internals.onednn_is_on())"
    return "True" in subprocess.check_output([sys.executable, "-c", question], stderr=subprocess.DEVNULL, text=True)
