"""Turns a path that a script gives TensorFlow into the folder that TensorFlow takes it for."""

import os
from typing import Any

from estimator_harness.base.paths import AnyPath, as_path


def folder_at(path: Any) -> AnyPath:
    """Returns the resolved folder. As in TensorFlow, `~` is an ordinary name."""
    text = os.fsdecode(path)
    return as_path(f"./{text}" if text.startswith("~") else text).resolve()
