"""The names that NVIDIA's nnU-Net trainer gives its folders."""

from collections.abc import Mapping
from typing import Any

from unet3d.nnunet.original.flags import DEFAULT_TASK
from unet3d.nnunet.planning.plans import task_number

CHECKPOINTS = "ckpt"


def task_code(task: str | None, dim: int) -> str:
    """Returns the name of a task's prepared folder, such as `01_3d_tf2`."""
    return f"{task_number(task or DEFAULT_TASK)}_{dim}d_tf2"


def output_name(kind: str, flags: Mapping[str, Any], detail: str = "") -> str:
    """Returns the name of an output folder in `--results`, such as `saved_model_task_01_dim_3_fp32`."""
    precision = "amp" if flags["use_amp"] else "fp32"
    return f"{kind}_task_{flags['task'] or DEFAULT_TASK}_dim_{flags['dim']}{detail}_{precision}"
