"""Lets a subclass take the name of one of today's classes, whose instances libraries still make."""

from typing import Any


class StandsIn(type):
    """A metaclass by which `isinstance` and `issubclass` treat a class as the one that its `stands_in_for` names.

    That does not extend to the class's subclasses.
    """

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return vars(cls).get("stands_in_for", cls) in subclass.__mro__
