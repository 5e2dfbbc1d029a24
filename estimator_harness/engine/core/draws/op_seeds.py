"""Tells whether the user gave a random op a seed, which the op's own two seeds no longer show."""

import inspect
import threading
from collections.abc import Mapping
from typing import Any

from estimator_harness.tf1.patches.graph_building import KERAS_BACKENDS

_latest = threading.local()


def note_seeds(op_seed: Any, seeds: tuple[Any, Any]) -> None:
    """Remembers that TensorFlow has turned `op_seed` into the two seeds of the op that this thread makes next."""
    _latest.seeds = seeds
    _latest.op_seed = None if op_seed is None or _is_invented_by_keras(op_seed) else op_seed


def users_seed(arguments: Mapping[str, Any]) -> object:
    """Returns what identifies the seed that the user gave to an op with these arguments, or `None` if there is none."""
    seeds = (arguments.get("seed") or 0, arguments.get("seed2") or 0)
    if seeds == (0, 0):
        return None
    return _latest.op_seed if getattr(_latest, "seeds", None) == seeds else seeds


def _is_invented_by_keras(op_seed: Any) -> bool:
    """Returns whether a function such as `keras.backend.dropout` got no seed, and drew this one from NumPy."""
    frame, is_invented = inspect.currentframe(), False
    while frame is not None and frame.f_back is not None:
        if frame.f_globals.get("__name__") in KERAS_BACKENDS and "seed" in frame.f_code.co_varnames:
            dispatcher = frame.f_back.f_locals  # TensorFlow's wrapper still holds the arguments as they were given.
            if "args" in dispatcher and "kwargs" in dispatcher and frame.f_locals.get("seed") is op_seed:
                is_invented = not any(each is op_seed for each in (*dispatcher["args"], *dispatcher["kwargs"].values()))
        frame = frame.f_back
    return is_invented
