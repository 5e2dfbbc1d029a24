"""Tells which of the two stacks is installed, without importing TensorFlow."""

import contextlib
import functools
import importlib.metadata
import re

CLASSIC = (2, 15)
"""The last release with an Estimator of its own."""

_DISTRIBUTIONS = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-rocm", "tf-nightly", "tf-nightly-cpu")


@functools.cache
def installed_release() -> tuple[int, ...] | None:
    """Returns the major and minor version of the installed TensorFlow."""
    for name in _DISTRIBUTIONS:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return release_of(importlib.metadata.version(name))
    return None


def is_classic() -> bool:
    return installed_release() == CLASSIC


def release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
