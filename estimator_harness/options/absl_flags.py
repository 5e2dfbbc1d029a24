"""Converts a script's absl flags to the harness's flag specs, and writes the parsed values back to its `FLAGS`."""

import contextlib
import re
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from absl import flags

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.flag_copies import find_copying_statement
from estimator_harness.options.values import ValueParser, as_text

_LIBRARIES = ("absl", "tensorflow", "tensorflow_estimator", "tensorboard", "keras", "tf_keras")
_GROUP = "The script's own"
_PLAIN_TYPES = {flags.BooleanParser: bool, flags.IntegerParser: int, flags.FloatParser: float, flags.ListParser: str}


class _Published(NamedTuple):
    """An absl flag's state before the harness set it, so that a second launch starts from the script's own default."""

    own: Any
    """The value that the script itself gave the flag."""
    ours: Any
    """The value that the harness last wrote to the flag."""
    was_readable: bool
    """Whether the script could read the flag before the harness first set it."""


_published: weakref.WeakKeyDictionary[flags.Flag[Any], _Published] = weakref.WeakKeyDictionary()


def aliases_of(flag_values: flags.FlagValues) -> dict[str, str]:
    """Maps each `DEFINE_alias` name to the flag that it stands for, which absl records only in the help text."""
    found = {name: re.fullmatch(r"Alias for --(\S+)\.", flag_values[name].help) for name in flag_values}
    direct = {name: match[1] for name, match in found.items() if match and match[1] in flag_values}
    return {name: direct.get(target, target) for name, target in direct.items()}


def own_flags(flag_values: flags.FlagValues) -> dict[str, flags.Flag[Any]]:
    """Returns the flags that the script itself defined, by long name, without aliases or libraries' flags."""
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
    """Returns the default of a flag that both a script (`own`) and the harness (`common`) declare.

    The script's default wins for a setting such as `--model_dir` or `--seed`. It does not for an action such as
    `--clean`, which the user must still ask for.
    """
    if (common.replayed or common.name == "model_dir") and own.default is not None:
        with contextlib.suppress(UsageError):  # The default may be invalid here, such as -1 for "no seed".
            return ValueParser(common).parse(as_text(own.default))
    return common.default


def publish(settings: Mapping[str, Any], flag_values: flags.FlagValues) -> None:
    """Writes the settings to a script's absl flags, so that code which reads `FLAGS` sees the values in force."""
    stale = []
    try:
        for flag in own_flags(flag_values).values():
            spec, own = _spec(flag), _own_value(flag)
            was_readable = _published[flag].was_readable if flag in _published else flag_values.is_parsed()
            value = settings[spec.name]
            flag.unparse()
            flag.value = own
            if value is not None and value != spec.default:
                is_whole = spec.value_type is int and isinstance(value, float)  # The harness's flag may be a float.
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
    """Raises or warns about flags that were readable before the harness set them, since a copy would be stale."""
    for name in names:
        if statement := find_copying_statement(name, flag_values):
            raise UsageError(
                f"`{statement}` ran at import, before the harness set --{name}, so training would use another value "
                "than the one that is recorded. Read FLAGS only within functions."
            )
    warn(
        f"FLAGS was parsed before the harness set {', '.join(f'--{name}' for name in names)}. An earlier copy, such "
        "as one made at import, has the old value, and the record would be wrong. Read FLAGS only within functions."
    )


def _own_value(flag: flags.Flag[Any]) -> Any:
    """Returns the flag's value apart from the harness: its default, or what the script assigned or parsed."""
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
        default = flag.serializer.serialize(default) if flag.serializer else str(default)  # absl will parse it back.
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
