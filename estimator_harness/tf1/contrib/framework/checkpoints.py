"""Reads checkpoints. `tf.train` has the same functions, but with another name for their first argument."""

from collections.abc import Mapping
from typing import Any

import tensorflow.compat.v1 as tf


def load_checkpoint(filepattern: str) -> Any:
    return tf.train.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: str, name: str) -> Any:
    return tf.train.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: str) -> Any:
    return tf.train.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: str, assignment_map: Mapping[str, Any]) -> None:
    tf.train.init_from_checkpoint(checkpoint_dir, assignment_map)
