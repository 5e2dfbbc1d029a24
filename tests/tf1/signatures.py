"""Describes a function's parameters in the same words on TensorFlow 1.15 and today."""

import enum
import inspect


def signature_of(value):
    """Returns a list such as `["inputs", "rate=0.5", "**"]`, or None if there is no signature to read."""
    function = value.__init__ if inspect.isclass(value) and not issubclass(value, tuple) else value
    while hasattr(function, "_tf_decorator"):
        function = function._tf_decorator.decorated_target
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return [
        stars.get(each.kind) or each.name + ("" if each.default is each.empty else "=" + _described(each.default))
        for each in parameters
        if each.name != "self"
    ]


def _described(default):
    if isinstance(default, (tuple, list)):
        return "[{}]".format(", ".join(map(_described, default)))
    if isinstance(default, enum.Enum):
        return default.name
    if default is None or isinstance(default, (bool, int, float, str, bytes, dict)):
        return repr(default)
    if type(default).__name__ == "DType":
        return default.name
    return getattr(default, "__name__", type(default).__name__)
