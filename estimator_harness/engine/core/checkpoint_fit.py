"""Refuses a checkpoint whose names or shapes are not the network's."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.distributed.loss_scale import is_loss_scale

_SHOWN_MISFITS = 3


def check_fits(
    prefix: AnyPath,
    stored: Mapping[str, list[int]],
    shapes: Mapping[str, tf.TensorShape],
    may_go_unused: Callable[[str], bool],
    fix: str,
) -> None:
    misfits = []
    for name, shape in shapes.items():
        if name not in stored:
            misfits.append(f"it lacks {name}")
        elif not shape.is_compatible_with(stored[name]):
            misfits.append(f"{name} is {stored[name]} there and {shape.as_list()} here")
    unused = sorted(stored.keys() - shapes.keys())
    misfits += [f"the network has no {name}" for name in unused if not (may_go_unused(name) or is_loss_scale(name))]
    if misfits:
        more = f"; and {len(misfits) - _SHOWN_MISFITS} more" if len(misfits) > _SHOWN_MISFITS else ""
        listed = "; ".join(misfits[:_SHOWN_MISFITS])
        raise UsageError(f"The checkpoint {prefix} does not fit this network: {listed}{more}. {fix}")
