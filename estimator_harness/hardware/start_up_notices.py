"""Hides TensorFlow's start-up notices. Releases after 2.15 print them before reading `TF_CPP_MIN_LOG_LEVEL`."""

import contextlib
import functools
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator

from estimator_harness import compat
from estimator_harness.base.import_hooks import around_import

_NOTICE = re.compile(
    rb"""(?mx) ^(
        WARNING:\ All\ log\ messages\ before\ absl::InitializeLog | I0000\  | To\ enable\ the\ following\ instructions
        | .*(Unable\ to\ register\ cu\w+\ factory | computation\ placer\ already\ registered)
        | .*Could\ not\ find\ TensorRT
        | .*failed\ call\ to\ cuInit (.*\n===\ Source\ Location\ Trace.*\n.*\n)?
    ).*\n"""
)


@functools.cache
def hide_start_up_notices() -> None:
    if not compat.is_classic() and os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
        around_import("tensorflow", stderr_without_notices)


def hide_library_warnings() -> None:
    """Hides the warnings that TensorFlow and its dependencies give about their own code."""
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"google\.")
    warnings.filterwarnings("ignore", message="pkg_resources is deprecated")
    warnings.filterwarnings("ignore", message="To make it possible to preserve tf.data options")


@contextlib.contextmanager
def stderr_without_notices() -> Iterator[None]:
    """Captures stderr during the block, and at its end prints everything except the known notices."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.write(_NOTICE.sub(b"", held.read()))
