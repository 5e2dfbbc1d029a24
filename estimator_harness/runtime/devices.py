"""Fits the hardware flags to this machine."""

import dataclasses
import os

import tensorflow as tf

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.options.common import Hardware
from estimator_harness.provenance.machine import count_cores


def gpu_names() -> list[str]:
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [about.get("device_name", "GPU") for about in details]


def count_gpus(requested: int | None) -> int:
    """The number of GPUs that `--num_gpus` means here."""
    visible = len(tf.config.list_physical_devices("GPU"))
    if requested is None:
        return min(1, visible)
    if requested > visible:
        raise UsageError(f"--num_gpus={requested}, but TensorFlow sees {visible} GPUs. Use --num_gpus={visible}.")
    return visible if requested == -1 else requested


def fit_to_machine(hardware: Hardware, processes: int, *, is_dry_run: bool = False) -> Hardware:
    """`hardware` with the GPU count and the thread pools decided."""
    try:
        gpus = count_gpus(hardware.num_gpus)
    except UsageError as error:
        if not is_dry_run:
            raise
        warn(f"A real launch on this machine would be refused: {error}")  # It may be a cluster's login node.
        gpus = count_gpus(None)
    if gpus > 1:
        raise UsageError(f"--num_gpus={hardware.num_gpus}: several GPUs are not supported yet. Use --num_gpus=1.")
    if not gpus:
        if hardware.memory_limit:
            warn("--memory_limit has no effect: no GPU is in use.")
        return dataclasses.replace(hardware, num_gpus=0)

    # Beside a GPU the CPU only feeds it, and many small operations at once do that best.
    intra = 0 if "TF_NUM_INTRAOP_THREADS" in os.environ else 1
    inter = 0 if "TF_NUM_INTEROP_THREADS" in os.environ else max(2, count_cores() // processes - 2)
    return dataclasses.replace(
        hardware,
        num_gpus=gpus,
        intra_op_parallelism_threads=hardware.intra_op_parallelism_threads or intra,
        inter_op_parallelism_threads=hardware.inter_op_parallelism_threads or inter,
    )
