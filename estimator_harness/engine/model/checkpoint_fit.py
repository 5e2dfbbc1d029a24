"""Refuses a checkpoint whose variable names or shapes differ from the network's."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.distributed.loss_scale import is_loss_scale
from estimator_harness.engine.core.integrity import open_checkpoint
from estimator_harness.engine.core.snapshots import GraphState

_SHOWN_MISMATCHES = 3


def check_graph_fits(
    state: GraphState, prefix: AnyPath, may_go_unused: Callable[[str], bool] = lambda name: False
) -> None:
    """Raises a `UsageError` unless the checkpoint holds exactly the graph's variables, apart from `may_go_unused`."""
    stored = open_checkpoint(prefix).get_variable_to_shape_map()
    fix = "Give the network flags of that run, or use another --model_dir."
    check_fits(prefix, stored, state.shapes(), may_go_unused, fix)


def check_fits(
    prefix: AnyPath,
    stored: Mapping[str, list[int]],
    shapes: Mapping[str, tf.TensorShape],
    may_go_unused: Callable[[str], bool],
    fix: str,
) -> None:
    """Raises a `UsageError` that lists the first mismatches between a checkpoint and a network, if there are any.

    Args:
        prefix: The checkpoint's prefix, for the message.
        stored: The shapes of the checkpoint's variables, by name.
        shapes: The shapes of the network's variables, by name.
        may_go_unused: Returns whether the network may lack the stored variable of that name.
        fix: The advice that ends the message.
    """
    mismatches = []
    for name, shape in shapes.items():
        if name not in stored:
            mismatches.append(f"it lacks {name}")
        elif not shape.is_compatible_with(stored[name]):
            mismatches.append(f"{name} is {stored[name]} there and {shape.as_list()} here")
    unused = sorted(stored.keys() - shapes.keys())
    mismatches += [f"the network has no {name}" for name in unused if not (may_go_unused(name) or is_loss_scale(name))]
    if mismatches:
        more = f"; and {len(mismatches) - _SHOWN_MISMATCHES} more" if len(mismatches) > _SHOWN_MISMATCHES else ""
        listed = "; ".join(mismatches[:_SHOWN_MISMATCHES])
        raise UsageError(f"The checkpoint {prefix} does not fit this network: {listed}{more}. {fix}")
