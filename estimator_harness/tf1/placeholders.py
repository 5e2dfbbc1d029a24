"""Defines stand-ins for unsupported names of TensorFlow 1.15. They can be imported and subclassed, but not called."""

import functools
from typing import Any, NoReturn

from estimator_harness.base.errors import Unsupported


class Placeholder(type):
    """The type of the stand-ins. They are classes, so that a module which only subclasses one still loads."""

    old_name: str

    def __call__(cls, *_arguments: Any, **_named: Any) -> NoReturn:
        raise Unsupported(why_unsupported(cls))

    def __getattr__(cls, name: str) -> "Placeholder":
        if name.startswith("_"):
            raise AttributeError(name)
        return placeholder(f"{cls.old_name}.{name}")


@functools.cache
def placeholder(old_name: str) -> Placeholder:
    return Placeholder(old_name.rpartition(".")[2], (), {"old_name": old_name})


def why_unsupported(stand_in: Placeholder) -> str:
    name = stand_in.old_name.replace("tensorflow.", "tf.", 1)
    return f"{name} is not supported: TensorFlow 2 removed it, and nothing here replaces it. Run without it."
