"""Gives a script the kernels and session settings that workloads get. Whatever the script sets itself is kept.

Importing this module does not import TensorFlow.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from estimator_harness.base.import_hooks import around_import
from estimator_harness.distributed.launchers import find_launcher
from estimator_harness.hardware.cpu_kernels import choice
from estimator_harness.hardware.environment import choose_kernels, frozen_for_gc
from estimator_harness.tf1.internals import onednn_is_on, op_determinism_is_on

if TYPE_CHECKING:
    import tensorflow as tf

_PASSES_THAT_VARY = ("arithmetic_optimization", "remapping")
"""Grappler's passes that regroup sums and fuse kernels, in ways that depend on what the hooks fetch at a step."""
_MIXED_PRECISION = ("auto_mixed_precision", "auto_mixed_precision_mkl", "auto_mixed_precision_onednn_bfloat16")


def prepare_script_environment() -> None:
    """Selects the kernels when the script imports TensorFlow, by which time it has set its own variables."""

    @contextlib.contextmanager
    def choosing() -> Iterator[None]:
        choose_kernels()
        with frozen_for_gc():
            yield

    around_import("tensorflow", choosing)
    if launcher := find_launcher():
        # Without this, the small session through which the ranks talk would size the thread pool of all others.
        os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")
        if launcher.size > 2:  # Horovod fuses whatever is ready, which changes the order of a sum's terms.
            os.environ.setdefault("HOROVOD_FUSION_THRESHOLD", "0")


@contextlib.contextmanager
def script_kernels(graph: tf.Graph) -> Iterator[None]:
    """Gives the 3D convolutions that are added to the graph the fastest filter gradient for this CPU."""
    import tensorflow as tf

    from estimator_harness.hardware.volume_gradients import fastest_filter_gradients

    with graph.as_default():
        runs_on_onednn = onednn_is_on() and not tf.config.get_visible_devices("GPU")
        gradients = fastest_filter_gradients() if runs_on_onednn else contextlib.nullcontext()
    with gradients:
        yield


def tuned_for_script(config: tf.compat.v1.ConfigProto | None) -> tf.compat.v1.ConfigProto:
    """Returns a copy of a script's session config, with the settings that it leaves open chosen for repeatability."""
    import tensorflow as tf

    from estimator_harness.hardware.devices import warn_of_an_unusable_gpu

    tuned = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    if config is not None:
        tuned.CopyFrom(config)
    rewrites = tuned.graph_options.rewrite_options
    for name in _PASSES_THAT_VARY:
        setattr(rewrites, name, getattr(rewrites, name) or rewrites.OFF)
    rewrites.meta_optimizer_iterations = rewrites.meta_optimizer_iterations or rewrites.ONE
    if tuned.device_count.get("GPU") != 0:
        warn_of_an_unusable_gpu()
    return tuned


def give_cpu_kernels(step: Any, config: tf.compat.v1.ConfigProto) -> None:
    """Gives a step the harness's CPU kernels, if a session with this config can use them."""
    from estimator_harness.hardware.cpu_kernels.sessions import use_cpu_kernels

    if _can_use_cpu_kernels(config):
        use_cpu_kernels(step, config)


def _can_use_cpu_kernels(config: tf.compat.v1.ConfigProto) -> bool:
    is_optimized = not config.graph_options.rewrite_options.disable_meta_optimizer
    return is_optimized and not (_gpus(config) or {"XLA", "remapping"}.intersection(_kernel_options(config)))


def unrepeatable_settings(config: tf.compat.v1.ConfigProto) -> list[str]:
    """Returns why the steps of a session with this config may not repeat, as clauses that can follow "because"."""
    reasons = [
        f"the script turns on {option}, whose rounding depends on what the hooks fetch at a step"
        for option in _kernel_options(config)
    ]
    if _gpus(config) and not op_determinism_is_on():
        reasons.append("GPU kernels add in any order unless TF_DETERMINISTIC_OPS=1 is set")
    return reasons


def numerics_of_session(config: tf.compat.v1.ConfigProto) -> dict[str, Any]:
    """Returns the description of everything that decides how a session with this config rounds its sums."""
    import tensorflow as tf

    from estimator_harness.distributed.cluster import Cluster
    from estimator_harness.engine.core.numerics import describe_numerics

    pools = tf.config.threading
    # A script may change oneDNN's variable after TensorFlow has read it.
    options = [*["oneDNN"] * onednn_is_on(), *["deterministic"] * op_determinism_is_on(), *_kernel_options(config)]
    if _can_use_cpu_kernels(config) and (own := choice.description()):
        options.append(own)
    return describe_numerics(
        Cluster(),
        intra_op_threads=config.intra_op_parallelism_threads or pools.get_intra_op_parallelism_threads(),
        inter_op_threads=config.inter_op_parallelism_threads or pools.get_inter_op_parallelism_threads(),
        gpus=_gpus(config),
        kernel_options=options,
    )


def _kernel_options(config: tf.compat.v1.ConfigProto) -> list[str]:
    """Returns the options that are on and that make TensorFlow choose kernels anew for each set of fetches."""
    rewrites = config.graph_options.rewrite_options
    is_on = {name: getattr(rewrites, name) != rewrites.OFF for name in _PASSES_THAT_VARY}
    is_on |= {name: getattr(rewrites, name) not in (rewrites.DEFAULT, rewrites.OFF) for name in _MIXED_PRECISION}
    options = [] if rewrites.disable_meta_optimizer else [name for name in is_on if is_on[name]]
    flags, optimizer = os.environ.get("TF_XLA_FLAGS", ""), config.graph_options.optimizer_options
    wants_xla = optimizer.global_jit_level > 0 or re.search(r"--tf_xla_auto_jit=(?![-0])", flags)
    if wants_xla and (_gpus(config) or optimizer.cpu_global_jit or "--tf_xla_cpu_global_jit" in flags):
        options.append("XLA")
    return options


def _gpus(config: tf.compat.v1.ConfigProto) -> list[str]:
    from estimator_harness.hardware.devices import gpu_names

    return gpu_names()[: config.device_count.get("GPU")]
