"""Chooses the mixed-precision type for this machine, and the operations that stay in float32."""

import os

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.options.common import Hardware
from estimator_harness.run_folder.provenance import machine

_BFLOAT16_UNITS = {"avx512_bf16", "amx_bf16"}
_LIMIT_VARIABLES = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")
_LIMITS_AT_AVX2 = {"AVX2", "AVX2_VNNI", "AVX2_VNNI_2"}
_LIMITS_BELOW_BFLOAT16 = {"SSE41", "AVX", *_LIMITS_AT_AVX2, "AVX512_CORE", "AVX512_CORE_VNNI"}
_REWRITE = "TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_"
_OPS_OF_LOSSES = "Softmax,LogSoftmax,Log,Log1p,Sum,Mean"
_FILTER_GRADIENTS = "Conv2DBackpropFilter,Conv3DBackpropFilterV2,DepthwiseConv2dNativeBackpropFilter"


def keep_losses_in_float32() -> None:
    """Keeps the operations of losses, and those downstream of them, out of the mixed-precision rewrite.

    In 16 bits, 1 - 1e-7 rounds to 1, so a clipped probability would still reach log(0).
    """
    changes = ("DENYLIST_ADD", "INFERLIST_REMOVE", "CLEARLIST_REMOVE")
    if not any(name.startswith(_REWRITE) and "LIST" in name for name in os.environ):
        os.environ.update({_REWRITE + change: _OPS_OF_LOSSES for change in changes})


def keep_filter_gradients_in_float32() -> None:
    """Keeps the filter gradients of convolutions out of the mixed-precision rewrite.

    oneDNN's bfloat16 kernels return garbage for the smallest feature maps: a depth of 2, or a width of 1 at stride 2.
    The rewrite selects by kind of operation and not by shape, so all filter gradients are excluded.
    """
    name = _REWRITE + "ALLOWLIST_REMOVE"
    if _FILTER_GRADIENTS not in (own := os.environ.get(name, "")):
        os.environ[name] = f"{own},{_FILTER_GRADIENTS}".lstrip(",")


def uses_onednn() -> bool:
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() in ("1", "true")


def onednn_limit() -> str:
    """Returns the newest instruction set that the environment allows oneDNN, or "" if it sets no limit."""
    return next(filter(None, map(os.environ.get, _LIMIT_VARIABLES)), "").upper()


def onednn_is_limited_to_avx2() -> bool:
    """Returns whether the CPU or an environment variable limits oneDNN to AVX2 instructions."""
    features = machine.hardware()["cpu_features"].split()
    return "avx2" in features and (onednn_limit() in _LIMITS_AT_AVX2 or "avx512f" not in features)


def has_bfloat16_instructions() -> bool:
    return not _BFLOAT16_UNITS.isdisjoint(machine.hardware()["cpu_features"].split())


def why_not_bfloat16() -> str | None:
    """Returns the reason why fast bfloat16 kernels are not available, or None if they are."""
    if not has_bfloat16_instructions():
        return "this CPU has no bfloat16 instructions"
    if not uses_onednn():
        return "TF_ENABLE_ONEDNN_OPTS turns the bfloat16 kernels off"
    for name in _LIMIT_VARIABLES:
        if os.environ.get(name, "").upper() in _LIMITS_BELOW_BFLOAT16:
            return f"{name} keeps oneDNN from its bfloat16 kernels"
    return None


def choose_amp_dtype(hardware: Hardware) -> str | None:
    """Returns the compute type for `--use_amp`. `hardware.num_gpus` must already be resolved."""
    asked = hardware.amp_dtype
    if not hardware.use_amp:
        if asked:
            warn("--amp_dtype has no effect without --use_amp.")
        return asked
    if asked == "bfloat16" and (hardware.num_gpus or not uses_onednn()):
        raise UsageError("--amp_dtype=bfloat16 needs a CPU run with TF_ENABLE_ONEDNN_OPTS=1. Leave the flag out.")
    if asked == "float16" and not hardware.num_gpus:  # TensorFlow's float16 emulation crashes on a ResNet.
        raise UsageError("--amp_dtype=float16 needs a GPU. Leave the flag out, or try bfloat16.")
    if asked:
        return asked
    if hardware.num_gpus:
        return "float16"
    if reason := why_not_bfloat16():
        warn(f"float32 is used in place of mixed precision: no GPU is in use, and {reason}.")
        return "float32"
    return "bfloat16"
