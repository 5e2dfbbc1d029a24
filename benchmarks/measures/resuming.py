"""Measures the time to the first step of a resumed demo, late in a run and early.

The runs are made by renumbering: they have the weights of step 100, and a row for every hundredth step.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.measures.start_up import first_step
from benchmarks.running import Failed, Running
from estimator_harness.run_folder import checkpoints, history, metrics
from estimator_harness.run_folder.history_events import End

_STEPS = (1_000_000, 100_000)
_DEMO = ("resnet", "--flagfile=flags/digits.flags", "--train_epochs=25000", "--epochs_between_evals=100")


def at_ten_times_the_steps(bench: Bench) -> Iterator[Figure]:
    trained = bench.new_folder()
    with Running(bench.probe("stamped", *_DEMO, f"--model_dir={trained}", "--max_train_steps=100")) as run:
        run.finish()
    runs = {step: _renumbered(trained, bench.new_folder(), step) for step in _STEPS}
    seconds: dict[int, list[float]] = {step: [] for step in runs}
    for _ in range(2 * bench.launches):
        for step, folder in runs.items():
            seconds[step].append(first_step(bench.probe("stamped", *_DEMO, f"--model_dir={folder}")))
            launch = history.read(folder)[-1]
            if (launch.first_step, launch.start.guarantee) != (step, "exact"):
                raise Failed(f"{folder} did not resume exactly from step {step}.")
    late, early = _STEPS
    yield Figure(f"Resume at step {late:,}, against {early:,}", "s", seconds[late], seconds[early], at_most=1.2)


def _renumbered(trained: Path, folder: Path, step: int) -> Path:
    import numpy as np
    import tensorflow as tf

    from estimator_harness.engine.core.checkpoint_writer import write_variables

    shutil.copytree(trained, folder)
    reader = tf.train.load_checkpoint(str(trained))
    values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    write_variables({**values, "global_step": np.int64(step)}, folder)
    checkpoints.update_state(folder)
    row = metrics.read(trained)[0]
    rows = (json.dumps({**row, "step": logged}) + "\n" for logged in range(100, step + 1, 100))
    (folder / metrics.FILE_NAME).write_text("".join(rows))
    history.append(folder, 1, End(ended="finished", last_step=step))
    return folder
