"""Decides from the CPU and the environment which build of the kernels this process uses, if any."""

import functools
import os
import site
from pathlib import Path

from estimator_harness.base.console import warn
from estimator_harness.hardware.cpu_kernels import building
from estimator_harness.hardware.precision import onednn_is_limited_to_avx2, onednn_limit, uses_onednn, why_not_bfloat16
from estimator_harness.run_folder.provenance import machine

SWITCH = "ESTIMATOR_HARNESS_CPU_KERNELS"
_NEEDS = {
    "AVX-512": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    "AVX2": {"avx2", "fma"},
}


def instruction_set() -> str | None:
    """Returns "AVX-512" or "AVX2", or None if TensorFlow's kernels are to be used.

    The variables that turn oneDNN off or limit its instructions do the same to these kernels.
    """
    is_off = os.environ.get(SWITCH, "").lower() in ("0", "false") or not uses_onednn()
    if is_off or not building.is_supported() or onednn_limit() in ("SSE41", "AVX") or _has_another_plugin():
        return None
    features = _cpu_features()
    names = ["AVX2"] if onednn_is_limited_to_avx2() else _NEEDS
    name = next((name for name in names if _NEEDS[name] <= features), None)
    return name if name and _is_built(name) else None


def description() -> str | None:
    """Names the kernels in use for the record of a run. The text changes whenever their rounding may."""
    return f"harness-{name}-{building.source_digest()}" if (name := instruction_set()) else None


def multiplies_in_bfloat16() -> bool:
    """Returns whether these kernels are the way to mixed precision. AMX is faster still, and only oneDNN uses it."""
    return instruction_set() == "AVX-512" and not why_not_bfloat16() and "amx_bf16" not in _cpu_features()


def _cpu_features() -> set[str]:
    return set(machine.hardware()["cpu_features"].split())


@functools.cache
def _has_another_plugin() -> bool:
    """Returns whether a vendor's plugin is installed. TensorFlow aborts at a second graph optimizer for the CPU."""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return any(any(Path(folder, "tensorflow-plugins").glob("*.so")) for folder in folders)


@functools.cache
def _is_built(name: str) -> bool:
    if not (is_built := building.library_path(name).exists()):
        warn(
            "The harness's CPU kernels are not built for this version of its code, so TensorFlow's slower ones are "
            "used. To build them, install the package again. ./run.sh does that by itself."
        )
    return is_built
