"""Describes everything about a process that decides how floating-point sums are rounded."""

import os
import platform
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from estimator_harness.distributed.cluster import Cluster
from estimator_harness.hardware.environment import pool_size
from estimator_harness.run_folder.provenance import machine

_KERNEL_VARIABLES = ("TF_ENABLE_ONEDNN_OPTS", "ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "ONEDNN_DEFAULT_FPMATH_MODE")
_COMPILER_VARIABLES = ("TF_XLA_FLAGS", "XLA_FLAGS", "NVIDIA_TF32_OVERRIDE")


def describe_numerics(
    cluster: Cluster,
    *,
    intra_op_threads: int = 0,
    inter_op_threads: int = 0,
    gpus: Sequence[str] = (),
    kernel_options: Sequence[str] = (),
    mirroring: str = "none",
) -> dict[str, str]:
    """Returns the description that a launch records, and that a later resume compares with its own.

    Args:
        cluster: The ranks that train together.
        intra_op_threads: The session's number of threads within an operation. 0 leaves it to TensorFlow.
        inter_op_threads: The session's number of operations that run at once. 0 leaves it to TensorFlow.
        gpus: The names of the GPUs in use.
        kernel_options: The session's options that select other kernels, such as XLA or mixed precision.
        mirroring: How the mirrored devices of a single process sum their gradients.
    """
    hardware = machine.hardware()
    intra, inter = pool_size("INTRA", intra_op_threads), pool_size("INTER", inter_op_threads)
    variables = [
        f"{name}={os.environ[name]}" for name in (*_KERNEL_VARIABLES, *_COMPILER_VARIABLES) if name in os.environ
    ]
    return {
        "threads": f"{intra} intra-op, {inter} inter-op",
        "stack": f"Python {'.'.join(platform.python_version_tuple()[:2])}, TF {tf.__version__}, NumPy {np.__version__}",
        "CPU": f"{hardware['cpu']} ({hardware['cpu_features']})",
        "GPUs": ", ".join(gpus) or "none",
        "kernels": " ".join([*variables, *kernel_options]) or "default",
        "rank count": str(cluster.shard.count),
        "reduction": cluster.transport if cluster.shard.count > 1 else mirroring,
    }
