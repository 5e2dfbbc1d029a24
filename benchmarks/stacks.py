"""Compares the training speed of the two stacks, and of the CPU kernels that the current one could choose.

    .venv/bin/python benchmarks/stacks.py CIFAR_FOLDER HIPPOCAMPUS_FOLDER

Both stacks must be installed. `ONEDNN_MAX_CPU_ISA=AVX2` in the environment limits oneDNN to those instructions.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REPEATS = 3
PATIENCE = 120
"""Seconds for a launch. One that takes longer is not repeated."""

_AS_IT_IS = ["-m", "estimator_harness"]
_WITH_STOCK_GRADIENT = """
import sys, estimator_harness
from estimator_harness.import_hooks import after_import
after_import("estimator_harness.runtime.volume_gradients", lambda module: module._OVERRIDES.clear())
sys.exit(estimator_harness.main())
"""
SETUPS = {
    "classic": (".venv", _AS_IT_IS, {}),
    "current": (".venv-current", _AS_IT_IS, {}),
    "current without oneDNN": (".venv-current", _AS_IT_IS, {"TF_ENABLE_ONEDNN_OPTS": "0"}),
    "current with the stock 3D gradient": (".venv-current", ["-c", _WITH_STOCK_GRADIENT], {}),
}


def examples_per_second(setup: str, flags: list[str]) -> float | None:
    environment, program, variables = SETUPS[setup]
    with tempfile.TemporaryDirectory() as run:
        command = [str(ROOT / environment / "bin" / "python"), *program, *flags, f"--model_dir={run}", "--benchmark"]
        try:
            printed = subprocess.check_output(
                command, env=os.environ | variables, stderr=subprocess.DEVNULL, text=True, timeout=PATIENCE
            )
        except subprocess.TimeoutExpired:
            return None
    return float(re.findall(r'(?:throughput_train|examples_per_second") ?: ([\d.]+)', printed)[-1])


def main(cifar: str, hippocampus: str) -> None:
    few_steps = [f"--data_dir={hippocampus}", "--benchmark_warmup_steps=2", "--benchmark_steps=6"]
    workloads = {
        "resnet": ["--flagfile=flags/cifar10.flags", f"--data_dir={cifar}", "--benchmark_steps=40"],
        "unet3d": ["--flagfile=flags/hippocampus_unet3d.flags", *few_steps],
        "nnunet": ["--flagfile=flags/hippocampus.flags", *few_steps],
    }
    for name, flags in workloads.items():
        rates: dict[str, list[float]] = {setup: [] for setup in SETUPS if name != "resnet" or "3D" not in setup}
        for repeat in range(REPEATS):
            for setup, measured in rates.items():
                if len(measured) == repeat and (rate := examples_per_second(setup, [name, *flags])):
                    measured.append(rate)
        medians = {setup: round(statistics.median(each), 2) if each else None for setup, each in rates.items()}
        print(json.dumps({"workload": name, **medians}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
