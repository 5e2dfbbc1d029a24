"""Resumes the checkpoints that NVIDIA's UNet3D trainer wrote with mixed precision."""

from collections.abc import Collection

import tensorflow as tf

v1 = tf.compat.v1

_AMP_SCOPE = "cond_1/"
"""The name scope in which NVIDIA's trainer keeps Adam's two beta powers when it uses mixed precision."""


def saver_for(stored: Collection[str]) -> tf.compat.v1.train.Saver | None:
    """Returns a saver that keeps the names of a mixed-precision checkpoint, or `None` for any other checkpoint."""
    if not any(name.startswith(_AMP_SCOPE) for name in stored):
        return None
    variables = {variable.op.name: variable for variable in v1.global_variables()}
    return v1.train.Saver(
        {_AMP_SCOPE * (_AMP_SCOPE + name in stored) + name: v for name, v in variables.items()}, sharded=True
    )
