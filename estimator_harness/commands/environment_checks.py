"""Checks the environment for `doctor`. Each check tries the feature itself, and does not trust a version number."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from estimator_harness import compat
from estimator_harness.base import console
from estimator_harness.base.errors import HarnessError
from estimator_harness.commands.installing.toolchain import Toolchain
from estimator_harness.distributed import transport
from estimator_harness.distributed.cluster import Unusable
from estimator_harness.hardware.cpu_kernels.choice import instruction_set
from estimator_harness.hardware.precision import why_not_bfloat16
from estimator_harness.options.common import Hardware
from estimator_harness.run_folder.provenance import machine

_BUILD_HOROVOD = (
    "In a checkout, `./run.sh horovod` builds it. Elsewhere:\n"
    '  pip install wheel && pip install "$(python -m estimator_harness.ranks.build horovod==0.28.1)"'
)


class Finding(NamedTuple):
    """One row of `doctor`'s output."""

    subject: str
    state: str
    fix: str = ""


def check_environment(_settings: object) -> None:
    """Prints the state of the environment. Only a broken TensorFlow is an error, as all else is optional."""
    toolchain = Toolchain.find()
    findings = [Finding("Python", f"{platform.python_version()} at {sys.executable}")]
    try:
        findings += _tensorflow()
    except Exception as error:
        _print(findings)
        if isinstance(error, HarnessError):
            raise
        raise HarnessError(f"TensorFlow does not work: {error}\nInstall it again, or let run.sh do so.") from None
    _print([*findings, *_cpu(), *_gpus(toolchain), *_ranks(), *_horovod(toolchain)])


def _print(findings: list[Finding]) -> None:
    rows = {each.subject: f"{each.state}\nFix: {each.fix}" if each.fix else each.state for each in findings}
    print(console.labelled(f"estimator-harness {importlib.metadata.version('estimator-harness')}", rows))


def _tensorflow() -> Iterator[Finding]:
    import numpy as np
    import tensorflow as tf

    tf.estimator.RunConfig()
    estimator = importlib.metadata.version("tensorflow-estimator")
    yield Finding("TensorFlow", f"{tf.__version__}, with Estimator {estimator} and NumPy {np.__version__}")
    yield Finding("Stack", "classic" if compat.is_classic() else "current, with Estimator 2.15 running on Keras 2")


def _cpu() -> Iterator[Finding]:
    about = machine.hardware()
    yield Finding("CPU", f"{about['cpu']}, {about['cores']} cores to use\n{about['cpu_features']}".strip())
    if any("Mkl" in op for op in _ops_of_a_convolution(use_xla=False)):
        own = instruction_set()
        yield Finding("CPU kernels", f"oneDNN, and for training the harness's own with {own}" if own else "oneDNN")
    else:
        is_off = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0"
        yield Finding("CPU kernels", "Eigen", "Unset TF_ENABLE_ONEDNN_OPTS, as oneDNN is mostly faster." * is_off)
    compiles = "_XlaRun" in _ops_of_a_convolution(use_xla=True)
    yield Finding("XLA", "compiles" if compiles else "compiles nothing", "Check TF_XLA_FLAGS." * (not compiles))
    reason = why_not_bfloat16()
    yield Finding("AMP on CPU", f"float32, as {reason}" if reason else "bfloat16")


def _ops_of_a_convolution(*, use_xla: bool) -> set[str]:
    import tensorflow as tf

    from estimator_harness.hardware.configs import session_config

    hardware = dataclasses.replace(Hardware(), num_gpus=0, use_xla=use_xla)
    with tf.Graph().as_default(), tf.compat.v1.Session(config=session_config(hardware)) as session:
        x = tf.compat.v1.placeholder(tf.float32, [1, 1, 1, 1])
        y = tf.tanh(tf.nn.relu(tf.nn.conv2d(tf.sin(x) + x, tf.ones([3, 3, 1, 8]), 1, "SAME")))
        options, trace = tf.compat.v1.RunOptions(output_partition_graphs=True), tf.compat.v1.RunMetadata()
        with _without_stderr():  # XLA announces its first cluster at any log level.
            session.run(y, {x: [[[[0]]]]}, options, trace)
    return {node.op for graph in trace.partition_graphs for node in graph.node}


@contextlib.contextmanager
def _without_stderr() -> Iterator[None]:
    saved = os.dup(sys.stderr.fileno())
    console.redirect_to_devnull(sys.stderr)
    try:
        yield
    finally:
        os.dup2(saved, sys.stderr.fileno())
        os.close(saved)


def _gpus(toolchain: Toolchain) -> Iterator[Finding]:
    from estimator_harness.hardware.devices import gpu_names, why_no_gpu_works

    if names := gpu_names():
        yield Finding("GPUs", "\n".join(f"{index}: {name}" for index, name in enumerate(names)))
    elif reason := why_no_gpu_works():
        problem, _, fix = reason.partition(". ")
        yield Finding("GPUs", f"none: {problem}, so workloads need --num_gpus=0", fix)
    elif not toolchain.has_gpu:
        yield Finding("GPUs", "none, and nvidia-smi lists none")
    elif "CUDA_VISIBLE_DEVICES" in os.environ:
        visible = os.environ["CUDA_VISIBLE_DEVICES"]
        yield Finding("GPUs", f"none, as CUDA_VISIBLE_DEVICES={visible} hides them", "Unset that variable.")
    else:
        yield Finding("GPUs", "nvidia-smi lists some, but the driver gives this process none")


def _ranks() -> Iterator[Finding]:
    """Starts MPI, as a world of one, and says what `-np` would use."""
    from estimator_harness.distributed.mpi.world import join_world

    try:
        yield Finding("MPI", f"{join_world().library}, through mpi4py {importlib.metadata.version('mpi4py')}")
    except Unusable as reason:
        yield Finding("MPI", *reason.args)
    except HarnessError as error:
        yield Finding("MPI", str(error))
    try:
        yield Finding("-np", f"runs over {transport.choose()}")
    except HarnessError as error:
        yield Finding("-np", f"is refused: {error}")


def _horovod(toolchain: Toolchain) -> Iterator[Finding]:
    from estimator_harness.distributed.horovod_cluster import load_horovod

    if not compat.is_classic():
        yield Finding("Horovod", "not on this stack; scripts that import it run over MPI")
        return
    if transport.why_not_horovod():
        state = "not installed; only NCCL between several GPUs needs it"
        if not toolchain.has_gpu:
            yield Finding("Horovod", state)
            return
    else:
        try:
            yield _built_with(load_horovod(), toolchain)
            return
        except Unusable as reason:
            state = reason.args[0]
    yield Finding("Horovod", state, _BUILD_HOROVOD)
    if missing := toolchain.missing():
        yield Finding("Build tools", "not enough to compile Horovod", "\n".join(f"Install {each}." for each in missing))


def _built_with(hvd: Any, toolchain: Toolchain) -> Finding:
    parts = {"Gloo": hvd.gloo_built(), "MPI": hvd.mpi_built(), "NCCL": hvd.nccl_built()}
    state = f"{importlib.metadata.version('horovod')}, with {' and '.join(name for name in parts if parts[name])}"
    if toolchain.has_gpu and not parts["NCCL"]:
        return Finding(
            "Horovod", state, f"It lacks NCCL: {toolchain.why_not_nccl() or 'build it again'}. {_BUILD_HOROVOD}"
        )
    return Finding("Horovod", state)
