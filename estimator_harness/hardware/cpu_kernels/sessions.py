"""Asks for the harness's CPU kernels in the runs of a session that compute a step."""

import os
from typing import Any

import tensorflow as tf

from estimator_harness.hardware.cpu_kernels import plugin
from estimator_harness.hardware.cpu_kernels.choice import instruction_set
from estimator_harness.hardware.cpu_kernels.nodes import MARK
from estimator_harness.run_folder.provenance.machine import count_cores


def use_cpu_kernels(step: Any, config: tf.compat.v1.ConfigProto, *, in_bfloat16: bool = False) -> None:
    """Gives the kernels to every run that needs a part of `step`, unless this process has none.

    Args:
        step: The operations and tensors that each step fetches, in any nested structure.
        config: The config of a session that runs in this process, on the CPU, with Grappler's remapper off.
        in_bfloat16: Whether the factors of products may be rounded to bfloat16.
    """
    if not (instructions := instruction_set()):
        return
    plugin.load(instructions)
    threads = config.intra_op_parallelism_threads or tf.config.threading.get_intra_op_parallelism_threads()
    threads = threads or int(os.environ.get("TF_NUM_INTRAOP_THREADS", "").strip() or 0)
    value = tf.compat.v1.AttrValue(list={"i": [threads if threads > 0 else count_cores(), int(in_bfloat16)]})
    for part in tf.nest.flatten(step, expand_composites=True):
        if isinstance(op := getattr(part, "op", part), tf.Operation):
            op._set_attr(MARK, value)
