"""Times a launch that resumes the demo and trains one step, at step 100 and at step 1,000,000.

    .venv/bin/python benchmarks/resume_cost.py

The late run is made by renumbering: it has the early one's weights, and a row for every hundredth step.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from estimator_harness.run_folder import checkpoints, history, metrics
from estimator_harness.runtime.environment import prepare_environment

EARLY, LATE = 100, 1_000_000
REPEATS = 5
FLAGS = ["resnet", "--flagfile=flags/digits.flags", "--train_epochs=25000", "--epochs_between_evals=100", "--quiet"]


def train(run: Path, until: int) -> float:
    began = time.monotonic()
    command = [sys.executable, "-m", "estimator_harness", *FLAGS, f"--model_dir={run}", f"--max_train_steps={until}"]
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began


def renumber(early: Path, late: Path) -> None:
    import numpy as np
    import tensorflow as tf

    from estimator_harness.training.checkpoint_writer import write_variables

    shutil.copytree(early, late)
    reader = tf.train.load_checkpoint(str(early))
    values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    write_variables({**values, "global_step": np.int64(LATE)}, late)
    checkpoints.update_state(late)
    row = metrics.read(early)[0]
    rows = (json.dumps({**row, "step": step}) + "\n" for step in range(100, LATE + 1, 100))
    (late / metrics.FILE_NAME).write_text("".join(rows))
    history.append(late, 1, "end", {"ended": "finished", "last_step": LATE})


def main() -> None:
    prepare_environment()
    with tempfile.TemporaryDirectory() as scratch:
        runs = {step: Path(scratch, str(step)) for step in (EARLY, LATE)}
        train(runs[EARLY], EARLY)
        renumber(runs[EARLY], runs[LATE])
        seconds: dict[int, list[float]] = {step: [] for step in runs}
        for repeat in range(REPEATS):
            for step, run in runs.items():
                copy = shutil.copytree(run, run.with_suffix(f".{repeat}"))
                seconds[step].append(train(copy, step + 1))
                launch = history.read(copy)[-1]
                assert (launch.first_step, launch.last_step, launch.start["guarantee"]) == (step, step + 1, "exact")
    print(json.dumps({f"seconds_at_step_{step}": round(statistics.median(each), 2) for step, each in seconds.items()}))


if __name__ == "__main__":
    main()
