"""Flags that a script has defined with absl, as ours, and our values back in its `FLAGS`."""

import contextlib
import re
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from absl import flags

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.flag_copies import copy_of
from estimator_harness.options.values import ValueParser, as_text

_LIBRARIES = ("absl", "tensorflow", "tensorflow_estimator", "tensorboard", "keras", "tf_keras")
_GROUP = "The script's own"
_PLAIN_TYPES = {flags.BooleanParser: bool, flags.IntegerParser: int, flags.FloatParser: float, flags.ListParser: str}


class _Published(NamedTuple):
    """So that one launch's value does not become the default of the next in the same process."""

    own: Any
    ours: Any
    was_readable: bool


_published: weakref.WeakKeyDictionary[flags.Flag[Any], _Published] = weakref.WeakKeyDictionary()


def aliases_of(flag_values: flags.FlagValues) -> dict[str, str]:
    """From each `DEFINE_alias` to the long name that it stands for, which absl keeps only in the help text."""
    found = {name: re.fullmatch(r"Alias for --(\S+)\.", flag_values[name].help) for name in flag_values}
    direct = {name: match[1] for name, match in found.items() if match and match[1] in flag_values}
    return {name: direct.get(target, target) for name, target in direct.items()}


def own_flags(flag_values: flags.FlagValues) -> dict[str, flags.Flag[Any]]:
    """By long name, without aliases and those of libraries."""
    from_libraries = {
        flag.name
        for module, defined in flag_values.flags_by_module_dict().items()
        if module.partition(".")[0] in _LIBRARIES and not module.endswith(".py")
        for flag in defined
    }
    aliases = aliases_of(flag_values)
    every = {flag_values[name].name: flag_values[name] for name in flag_values if name not in aliases}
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
    stale = []
    try:
        for flag in own_flags(flag_values).values():
            spec, own = _spec(flag), _own_value(flag)
            was_readable = _published[flag].was_readable if flag in _published else flag_values.is_parsed()
            value = settings[spec.name]
            flag.unparse()
            flag.value = own
            if value is not None and value != spec.default:
                is_whole = spec.value_type is int and isinstance(value, float)  # Ours may be a float where its is not.
                flag.parse(list(value) if isinstance(value, tuple) else int(value) if is_whole else value)
                stale += [flag.name] * was_readable
            _published[flag] = _Published(own, flag.value, was_readable)
        flag_values.mark_as_parsed()
        flag_values.validate_all_flags()
    except flags.IllegalFlagValueError as error:
        raise UsageError(str(error).strip()) from None
    if stale:
        _check_for_copies(stale, flag_values)


def _check_for_copies(names: list[str], flag_values: flags.FlagValues) -> None:
    """These flags could be read before the harness set them, and a copy from then still has the old value."""
    for name in names:
        if statement := copy_of(name, flag_values):
            raise UsageError(
                f"`{statement}` ran at import, before the harness set --{name}, so training would use another value "
                "than the one that is recorded. Read FLAGS only within functions."
            )
    warn(
        f"FLAGS was parsed before the harness set {', '.join(f'--{name}' for name in names)}. A copy from then, such "
        "as one made at import, has the old value, and the record would be wrong. Read FLAGS only within functions."
    )


def _own_value(flag: flags.Flag[Any]) -> Any:
    """The default, unless the script has assigned or parsed another."""
    last = _published.get(flag)
    return last.own if last and flag.value is last.ours else flag.value


def _spec(flag: flags.Flag[Any]) -> FlagSpec:
    parser, default = flag.parser, _own_value(flag)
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
