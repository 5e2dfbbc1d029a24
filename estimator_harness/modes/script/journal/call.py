"""Describes one call of an Estimator's method."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from estimator_harness.modes.script.journal.call_site import CallSite, call_site
from estimator_harness.modes.script.record.values.changes import TIMESTAMP

TRAIN, EVALUATE, PREDICT, EXPORT = "train", "evaluate", "predict", "export"
_COMPARED = ("steps", "max_steps", "name", "predict_keys")
_PATHS = ("checkpoint_path", "export_dir_base")
_LABELS = ("name", "export_dir_base")
"""The arguments in which scripts put the time of the launch."""


@dataclass
class Call:
    """A call as the script made it."""

    kind: str
    estimator: Any
    arguments: dict[str, Any]
    """The arguments that were given, by the names of their parameters."""
    method: Callable[..., Any]
    """TensorFlow's own method."""
    site: CallSite = field(default_factory=call_site)

    def __post_init__(self) -> None:
        for name in ("hooks", "saving_listeners"):  # They may be iterators, and are read more than once.
            if self.arguments.get(name) is not None:
                self.arguments[name] = list(self.arguments[name])

    @property
    def input_fn(self) -> Any:
        return self.arguments.get("input_fn")

    @property
    def hooks(self) -> list[Any]:
        return self.arguments.get("hooks") or []

    @property
    def listeners(self) -> list[Any]:
        return self.arguments.get("saving_listeners") or []

    @property
    def text(self) -> str:
        """The call as messages show it and as launches compare it, such as `train(read_data, steps=100)`."""
        given = {name: value for name, value in self.arguments.items() if value is not None}
        words = [_name_of(self.input_fn)] if self.input_fn else []
        for name in given.keys() & _LABELS:
            given[name] = TIMESTAMP.sub("<time>", os.fsdecode(given[name]) if name in _PATHS else str(given[name]))
        words += [f"{name}={_in_order(given[name])}" for name in _COMPARED if name in given]
        # The last part of a path stays the same when the folder is moved.
        words += [os.fsdecode(given[name]).rstrip("/").rpartition("/")[2] for name in _PATHS if name in given]
        return f"{self.kind}({', '.join(words)})"

    def run(self, **replaced: Any) -> Any:
        """Makes the call as TensorFlow would, with some of its arguments replaced."""
        return self.method(self.estimator, **{**self.arguments, **replaced})


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _in_order(value: Any) -> Any:
    return sorted(value) if isinstance(value, set | frozenset) else value
