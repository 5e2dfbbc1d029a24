"""Detects which TensorFlow stack is installed, classic or current, without importing TensorFlow."""

import contextlib
import functools
import importlib.metadata
import re

CLASSIC = (2, 15)
"""The last TensorFlow release that includes Estimator."""

_DISTRIBUTIONS = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-rocm", "tf-nightly", "tf-nightly-cpu")


@functools.cache
def installed_release() -> tuple[int, ...] | None:
    """Returns the major and minor version of the installed TensorFlow, or None if there is none."""
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return release_of(importlib.metadata.version(name))
    return None


def is_classic() -> bool:
    """Returns whether the installed TensorFlow is release 2.15."""
    return installed_release() == CLASSIC


def release_of(version: str) -> tuple[int, ...]:
    """Returns the major and minor number of a version string."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
