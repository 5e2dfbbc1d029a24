"""Describes the hardware, the installed packages and the environment variables of this process."""

import contextlib
import importlib.metadata
import os
import platform
import re
from pathlib import Path
from typing import Any

from estimator_harness.options.secrets import redact

# Terraform's variables start with TF_ too.
_AFFECTS_TENSORFLOW = re.compile(
    r"(TF_(?!VAR_|CLI_|CLOUD_)|XLA_|ONEDNN_|DNNL_|OMP_|KMP_|MKL_|CUDA_|CUBLAS_|CUDNN_|NCCL_|HOROVOD_).*"
    r"|NVIDIA_TF32_OVERRIDE|PYTHONHASHSEED|SLURM_JOB_ID"
)
_VECTOR_UNIT = re.compile(r"avx\w*|amx\w*|fma|asimd\w*|sve\w*|bf16")


def count_cores() -> int:
    """Returns the number of cores that this process may use, which a scheduler may have limited."""
    return len(os.sched_getaffinity(0))


def packages() -> dict[str, str]:
    """Returns the version of Python and of each installed package."""
    # If two packages have the same name, the first on the path is the one that is imported.
    found = (package.metadata for package in reversed(list(importlib.metadata.distributions())))
    versions = {re.sub(r"[-_.]+", "-", about["Name"]).lower(): about["Version"] for about in found if "Name" in about}
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def environment() -> dict[str, Any]:
    """Returns the environment variables that affect TensorFlow, with secrets masked."""
    return redact({name: value for name, value in sorted(os.environ.items()) if _AFFECTS_TENSORFLOW.fullmatch(name)})


def hardware() -> dict[str, Any]:
    about: dict[str, str] = {}
    with contextlib.suppress(OSError):
        first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        about = dict(re.findall(r"(?m)^(.*?)\s*: (.*)$", first_core))
    features = (about.get("flags") or about.get("Features", "")).split()
    return {
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": about.get("model name") or about.get("CPU part") or platform.machine(),
        "cpu_features": " ".join(sorted(filter(_VECTOR_UNIT.fullmatch, features))),
        "cores": count_cores(),
    }
