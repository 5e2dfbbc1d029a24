"""What must be in place before TensorFlow is imported."""

import contextlib
import gc
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator

from estimator_harness.console import warn
from estimator_harness.import_hooks import around_import
from estimator_harness.runtime.start_up_notices import hide_library_warnings, hide_start_up_notices
from estimator_harness.tf1.enabling import enable_estimator
from estimator_harness.tf1.internals import onednn_is_on

_DEFAULTS = {
    # Failures still arrive as exceptions. Below 3, a CPU machine logs CUDA "errors" at each start.
    "TF_CPP_MIN_LOG_LEVEL": "3",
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
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    xla_flags = os.environ.get("TF_XLA_FLAGS", "").strip()
    if _LAZY_COMPILATION not in xla_flags and xla_flags[:1] in ("", "-"):  # Or else it names a file.
        # XLA would run a new shape uncompiled at first, so a resumed launch would round otherwise.
        os.environ["TF_XLA_FLAGS"] = f"{xla_flags} {_LAZY_COMPILATION}=false".strip()
    if platform.machine().lower() in ("x86_64", "amd64") and _ONEDNN not in os.environ:
        _turn_onednn_on()
    around_import("tensorflow", _unseen_by_the_collector)
    hide_start_up_notices()
    enable_estimator()
    logging.getLogger("tensorflow").addFilter(_is_news)
    hide_library_warnings()
    warnings.filterwarnings("ignore", message=r"(?s).*`tf\.layers\..* is deprecated")


def _turn_onednn_on() -> None:
    """TensorFlow does so by itself only with AVX-512, but it is faster with AVX2 too."""
    is_too_late = "tensorflow" in sys.modules and not onednn_is_on()
    os.environ[_ONEDNN] = "0" if is_too_late else "1"  # The record must tell what really runs.
    if is_too_late:
        warn(f"TensorFlow was imported first, and has left its fast CPU kernels off. Set {_ONEDNN}=1 before that.")


@contextlib.contextmanager
def _unseen_by_the_collector() -> Iterator[None]:
    """TensorFlow's modules are never garbage, and searching them takes a second at the start and again at the exit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _is_news(record: logging.LogRecord) -> bool:
    # The harness reports a divergence itself, with the step.
    return not any(words in str(record.msg) for words in ("deprecated", "Model diverged"))
