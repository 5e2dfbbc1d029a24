"""Sets the environment variables and import hooks that must be in place before TensorFlow is imported."""

import contextlib
import gc
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator

from estimator_harness.base.console import warn
from estimator_harness.base.import_hooks import around_import
from estimator_harness.hardware.precision import uses_onednn
from estimator_harness.hardware.start_up_notices import hide_library_warnings, hide_start_up_notices
from estimator_harness.run_folder.provenance import machine
from estimator_harness.tf1.enabling import enable_estimator
from estimator_harness.tf1.internals import onednn_is_on
from estimator_harness.tf1.patches.hierarchical_copy import sum_over_odd_device_counts
from estimator_harness.tf1.patches.pooling_gradients import keep_pooling_gradients_out_of_xla

_KERNEL_DEFAULTS = {
    # Kernel launches do not queue behind the input pipeline's threads.
    "TF_GPU_THREAD_MODE": "gpu_private",
    # A step returns without waiting for the GPU to drain.
    "TF_SYNC_ON_FINISH": "0",
    # A convolution algorithm must win twice before it is fixed.
    "TF_AUTOTUNE_THRESHOLD": "2",
}
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_LAZY_COMPILATION = "--tf_xla_enable_lazy_compilation"


def prepare_environment() -> None:
    """Sets the variables that the user has not set, revives Estimator, and hides TensorFlow's notices."""
    # Failures still arrive as exceptions. Below 3, a CPU machine logs CUDA "errors" at each start.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    is_on = onednn_is_on() if "tensorflow" in sys.modules else None
    choose_kernels()
    if is_on is not None:
        _state_the_cpu_kernels(is_on)
    around_import("tensorflow", frozen_for_gc)
    hide_start_up_notices()
    enable_estimator()
    logging.getLogger("tensorflow").addFilter(_is_worth_logging)
    hide_library_warnings()
    warnings.filterwarnings("ignore", message=r"(?s).*`tf\.layers\..* is deprecated")


def choose_kernels() -> None:
    """Sets the variables that select and schedule TensorFlow's kernels, unless the user has set them.

    It also applies the two patches that TensorFlow's GPU paths need.
    """
    for name, value in _KERNEL_DEFAULTS.items():
        os.environ.setdefault(name, value)
    xla_flags = os.environ.get("TF_XLA_FLAGS", "").strip()
    if _LAZY_COMPILATION not in xla_flags and xla_flags[:1] in ("", "-"):  # Any other value names a file.
        # XLA would run a new shape uncompiled at first, so a resumed launch would round differently.
        os.environ["TF_XLA_FLAGS"] = f"{xla_flags} {_LAZY_COMPILATION}=false".strip()
    keep_pooling_gradients_out_of_xla()
    sum_over_odd_device_counts()
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault(_ONEDNN, "1")  # TensorFlow enables it only with AVX-512, but it is faster with AVX2 too.


def pool_size(pool: str, asked: int) -> int:
    """Returns the size of TensorFlow's "INTRA" or "INTER" thread pool. 0 leaves it to the environment or the cores."""
    return asked or int(os.environ.get(f"TF_NUM_{pool}OP_THREADS", "").strip() or 0) or machine.hardware()["cores"]


def _state_the_cpu_kernels(is_on: bool) -> None:
    """Makes oneDNN's variable state which kernels really run, because the record and the guarantee read it."""
    if _ONEDNN not in os.environ or is_on == uses_onednn():
        return
    asked, os.environ[_ONEDNN] = os.environ[_ONEDNN], str(int(is_on))
    warn(
        f"TensorFlow was imported first, and has left its fast CPU kernels {'on' if is_on else 'off'}. "
        f"To change that, set {_ONEDNN}={asked} before the import, in a new Python process."
    )


@contextlib.contextmanager
def frozen_for_gc() -> Iterator[None]:
    """Hides the objects made in the block from the garbage collector.

    TensorFlow's modules are never garbage, and scanning them takes a second at start-up and another at exit.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    # The harness reports a divergence itself, with the step.
    return not any(words in str(record.msg) for words in ("deprecated", "Model diverged"))
