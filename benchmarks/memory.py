"""Measures the peak memory of both segmentation workloads on a Decathlon task, and on ten times its cases.

    .venv/bin/python benchmarks/memory.py Task04_Hippocampus

Each launch checks and prepares the raw folder, trains, and evaluates its whole fold. The copies of a case differ in
scale, so that none shares its prepared files with another.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

COPIES = 10
# Small networks, beside which a growing input would stand out.
WORKLOADS = {
    "nnunet": ["--patch_size=40,56", "--dim=2", "--batch_size=4", "--epochs=1", "--steps_per_epoch=200"],
    "unet3d": ["--input_shape=64,64,32", "--base_channels=2", "--exec_mode=train_and_evaluate", "--max_steps=200"],
}


def multiply(task: Path, target: Path, copies: int) -> Path:
    description = json.loads((task / "dataset.json").read_text())
    target.mkdir()
    cases = []
    for case in description["training"]:
        image: Any = nibabel.load(task / case["image"])
        for copy in range(copies):
            name = f"{copy}_{Path(case['image']).name}"
            voxels = np.asarray(image.dataobj, np.float32) * (1 + copy / 100)
            nibabel.save(nibabel.Nifti1Image(voxels, image.affine), target / name)
            cases.append({"image": name, "label": str(task.resolve() / case["label"])})
    (target / "dataset.json").write_text(json.dumps({**description, "training": cases, "test": []}))
    return target


def peak_megabytes(workload: str, data: Path, scratch: Path) -> int:
    command = [sys.executable, "-m", "estimator_harness", workload, *WORKLOADS[workload], "--quiet", "--seed=0"]
    variables = {**os.environ, "XDG_CACHE_HOME": str(scratch / "cache")}
    folders = [f"--data_dir={data}", f"--model_dir={scratch / 'run'}"]
    process = subprocess.Popen([*command, *folders], env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{workload} failed on {data}.")
    return round(usage.ru_maxrss * 1024 / 1e6)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for copies in (1, COPIES):
            data = multiply(Path(sys.argv[1]), Path(scratch, f"{copies}x"), copies)
            for workload in WORKLOADS:
                peak = peak_megabytes(workload, data, Path(scratch, f"{workload}-{copies}"))
                print(json.dumps({"workload": workload, "copies": copies, "peak_megabytes": peak}), flush=True)


if __name__ == "__main__":
    main()
