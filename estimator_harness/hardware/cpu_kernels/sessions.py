"""Asks for the harness's CPU kernels in the runs of a session that compute a step."""

import re
from typing import Any

import tensorflow as tf

from estimator_harness.hardware.cpu_kernels import plugin
from estimator_harness.hardware.cpu_kernels.choice import instruction_set
from estimator_harness.hardware.cpu_kernels.nodes import MARK
from estimator_harness.hardware.environment import pool_size
from estimator_harness.run_folder.provenance.machine import count_cores

_UPDATES = re.compile("Apply|AssignAdd|AssignSub")


def use_cpu_kernels(step: Any, config: tf.compat.v1.ConfigProto, *, in_bfloat16: bool = False) -> None:
    """Gives the kernels to every run that needs a part of `step` or updates a variable, unless this process has none.

    Args:
        step: The operations and tensors that each step fetches, in any nested structure.
        config: The config of a session that runs in this process, on the CPU, with Grappler's remapper off.
        in_bfloat16: Whether the factors of products may be rounded to bfloat16.
    """
    if not (instructions := instruction_set()):
        return
    plugin.load(instructions)
    asked = config.intra_op_parallelism_threads or tf.config.threading.get_intra_op_parallelism_threads()
    threads = pool_size("INTRA", asked)
    value = tf.compat.v1.AttrValue(list={"i": [threads if threads > 0 else count_cores(), int(in_bfloat16)]})
    parts = (getattr(part, "op", part) for part in tf.nest.flatten(step, expand_composites=True))
    ends = [part for part in parts if isinstance(part, tf.Operation)]
    # Grappler drops a mere group or copy unless it is itself fetched, which those of a mirrored step are not.
    updates = [op for op in ends[0].graph.get_operations() if _UPDATES.search(op.type)] if ends else []
    for op in (*ends, *updates):
        op._set_attr(MARK, value)
