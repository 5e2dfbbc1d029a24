"""Measures the peak memory of the segmentation workloads with ten times the cases.

Each launch checks and prepares the raw folder, trains, and evaluates its whole fold. The copies of a case differ in
scale, so that none shares its prepared files with another.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from benchmarks.bench import TITLES, Bench
from benchmarks.figures import Figure
from benchmarks.running import Running

_STEPS = 50
# The networks are small, so that a growing input stands out.
_FLAGS = {
    "nnunet": ("--patch_size=40,56", "--dim=2", "--batch_size=4", "--epochs=1", f"--steps_per_epoch={_STEPS}"),
    "unet3d": (
        "--input_shape=64,64,32",
        "--base_channels=2",
        "--exec_mode=train_and_evaluate",
        f"--max_steps={_STEPS}",
    ),
}


def with_ten_times_the_cases(bench: Bench) -> Iterator[Figure]:
    sets = [_multiplied(bench.volumes, bench.new_folder(), copies) for copies in (10, 1)]
    for workload, flags in _FLAGS.items():
        peaks = []
        for data in sets:
            folders = (f"--data_dir={data}", f"--model_dir={bench.new_folder()}")
            with Running(bench.probe("stamped", workload, *flags, "--seed=0", *folders)) as run:
                peaks.append(run.take("peak", 1)[0].value / 1e6)
        name = f"Peak memory of {TITLES[workload]}, ten times the cases"
        yield Figure(name, "MB", peaks[:1], peaks[1:], at_most=1.2)


def _multiplied(task: Path, target: Path, copies: int) -> Path:
    description = json.loads((task / "dataset.json").read_text())
    target.mkdir(parents=True)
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
