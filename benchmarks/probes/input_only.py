"""Runs a workload whose steps only fetch a batch."""

import sys
from typing import Any

from benchmarks.probes.stamped import run


def _model_fn(features: Any, mode: str) -> Any:
    import tensorflow as tf

    step = tf.compat.v1.train.get_global_step()
    return tf.estimator.EstimatorSpec(mode, loss=features[0, 0, 0, 0], train_op=step.assign_add(1))


if __name__ == "__main__":
    sys.exit(run(model_fn=_model_fn))
