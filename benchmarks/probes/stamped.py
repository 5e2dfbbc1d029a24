"""Runs a built-in workload, unchanged except for a log that prints a stamp for each step.

python -m benchmarks.probes.stamped WORKLOAD FLAGS
"""

import dataclasses
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any

import estimator_harness
from benchmarks.stamps import peak_bytes, stamp


class Stamps(estimator_harness.Log):
    def begin(self, earlier_rows: Any) -> None:
        import tensorflow as tf

        stamp("parameters", sum(variable.shape.num_elements() for variable in tf.compat.v1.trainable_variables()))

    def step(self, step: int, loss: float, seconds: float) -> None:
        stamp("step", loss)

    def end(self) -> None:
        stamp("peak", peak_bytes())


def run(hook: Callable[[Any], Any] | None = None, **changes: Any) -> int:
    """Runs the workload that `sys.argv` names, and returns the exit status.

    `hook` makes a further training hook from the `EstimatorSpec`. `changes` replace fields of the workload.
    """
    workload = entry_points(group="estimator_harness.workloads")[sys.argv.pop(1)].load()()

    def model_fn(features: Any, labels: Any, mode: str, params: Any) -> Any:
        spec = workload.model_fn(features=features, labels=labels, mode=mode, params=params)
        return spec._replace(training_hooks=[*spec.training_hooks, hook(spec)]) if hook and mode == "train" else spec

    changes = {"log": Stamps, "model_fn": model_fn, **changes}
    return estimator_harness.main(workload=dataclasses.replace(workload, **changes))


if __name__ == "__main__":
    sys.exit(run())
