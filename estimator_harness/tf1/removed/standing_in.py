"""Lets a subclass take the name of one of today's classes, whose instances libraries still make."""

from typing import Any


class StandsIn(type):
    """For `isinstance` and `issubclass`, a class that sets `stands_in_for` is that class. Its subclasses are not."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return vars(cls).get("stands_in_for", cls) in subclass.__mro__
