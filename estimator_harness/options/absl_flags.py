"""Flags that a script has defined with absl, as ours, and our values back in its `FLAGS`."""

import contextlib
from collections.abc import Mapping
from typing import Any

from absl import flags

from estimator_harness.errors import UsageError
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.values import ValueParser, as_text

_LIBRARIES = ("absl", "tensorflow", "tensorflow_estimator", "tensorboard", "keras", "tf_keras")
_GROUP = "The script's own"
_PLAIN_TYPES = {flags.BooleanParser: bool, flags.IntegerParser: int, flags.FloatParser: float, flags.ListParser: str}


def own_flags(flag_values: flags.FlagValues) -> dict[str, flags.Flag[Any]]:
    """By long name, without those of libraries."""
    from_libraries = {
        flag.name
        for module, defined in flag_values.flags_by_module_dict().items()
        if module.partition(".")[0] in _LIBRARIES and not module.endswith(".py")
        for flag in defined
    }
    every = {flag_values[name].name: flag_values[name] for name in flag_values}
    return {name: flag for name, flag in every.items() if name not in from_libraries}


def specs_of_script(flag_values: flags.FlagValues) -> list[FlagSpec]:
    return list(map(_spec, own_flags(flag_values).values()))


def default_for_common(own: FlagSpec, common: FlagSpec) -> Any:
    """A script's `--model_dir` or `--seed` is the harness's. An action such as `--clean` must still be asked for."""
    if (common.replayed or common.name == "model_dir") and own.default is not None:
        with contextlib.suppress(UsageError):  # Such as a seed of -1 for none.
            return ValueParser(common).parse(as_text(own.default))
    return common.default


def publish(settings: Mapping[str, Any], flag_values: flags.FlagValues) -> None:
    """So that code which reads `FLAGS` sees the values in force."""
    try:
        for flag in own_flags(flag_values).values():
            spec = _spec(flag)
            value = settings[spec.name]
            flag.unparse()
            if value is not None and value != spec.default:
                is_whole = spec.value_type is int and isinstance(value, float)  # Ours may be a float where its is not.
                flag.parse(list(value) if isinstance(value, tuple) else int(value) if is_whole else value)
        flag_values.mark_as_parsed()
        flag_values.validate_all_flags()
    except flags.IllegalFlagValueError as error:
        raise UsageError(str(error).strip()) from None


def _spec(flag: flags.Flag[Any]) -> FlagSpec:
    parser, default = flag.parser, flag.default
    is_repeated = isinstance(flag, flags.MultiFlag)
    value_type = getattr(parser, "enum_class", None) or _PLAIN_TYPES.get(type(parser), str)
    is_list = is_repeated or type(parser) is flags.ListParser
    if default is not None and is_list:
        default = tuple(map(str, default) if value_type is str else default)
    elif default is not None and value_type is str and not isinstance(default, str):
        default = flag.serializer.serialize(default) if flag.serializer else str(default)  # Its own parser reads it.
    choices = getattr(value_type, "__members__", None) or getattr(parser, "enum_values", ())
    return FlagSpec(
        name=flag.name.replace("-", "_"),
        group=_GROUP,
        value_type=value_type,
        is_list=is_list,
        is_repeated=is_repeated,
        is_optional=default is None,
        default=default,
        help=flag.help.partition(">: ")[2] if choices and flag.help.startswith("<") else flag.help,
        short=flag.short_name,
        choices=tuple(choices) if getattr(parser, "case_sensitive", True) else (),
        minimum=getattr(parser, "lower_bound", None),
        maximum=getattr(parser, "upper_bound", None),
    )
