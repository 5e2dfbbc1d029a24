"""Flags are the fields of frozen dataclasses, so that name, type, default and help stand in one place."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

_Group = TypeVar("_Group", bound="Flags")
_VALUE_TYPES = (bool, int, float, str)

REQUIRED: Any = dataclasses.MISSING


@dataclass(frozen=True, kw_only=True)
class FlagSpec:
    name: str
    group: str
    value_type: type
    is_list: bool
    is_optional: bool
    default: Any
    help: str
    short: str | None = None
    choices: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    no_effect: str | None = None
    supported: bool = True


def flag(
    default: Any = REQUIRED,
    help: str = "",
    *,
    short: str | None = None,
    choices: Sequence[str] = (),
    minimum: float | None = None,
    maximum: float | None = None,
    no_effect: str | None = None,
    supported: bool = True,
) -> Any:
    """Declares a field of a `Flags` class. Without a default, the flag is required.

    Args:
        choices: The values that a string flag may take.
        minimum, maximum: Inclusive bounds of a number, or of each number in a list.
        no_effect: Why the flag changes nothing. It is accepted, and setting it prints this reason.
        supported: If false, any value but the default is refused.
    """
    details = {
        "help": help,
        "short": short,
        "choices": choices,
        "minimum": minimum,
        "maximum": maximum,
        "no_effect": no_effect,
        "supported": supported,
    }
    return dataclasses.field(default=default, metadata=details)


class Flags:
    """A group of flags. Subclasses become frozen dataclasses, and their docstring heads the group in `--help`.

    A field is a `bool`, `int`, `float` or `str`, one of these `| None`, or a `tuple[X, ...]` for a list.
    `__post_init__` may raise `UsageError`; it runs while the command line is parsed.
    """

    __dataclass_fields__: typing.ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def of(cls: type[_Group], values: Mapping[str, Any]) -> _Group:
        """This group's typed view of `Settings` or `Params`."""
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})


def specs_of(group: type[Flags]) -> list[FlagSpec]:
    title = inspect.cleandoc(group.__doc__ or "").splitlines()[0].rstrip(".")
    annotations = typing.get_type_hints(group)
    return [_spec(field, annotations[field.name], title) for field in dataclasses.fields(group)]


def _spec(field: dataclasses.Field[Any], annotation: Any, group: str) -> FlagSpec:
    members = set(typing.get_args(annotation))
    is_optional = types.NoneType in members and len(members) == 2
    if is_optional:
        (annotation,) = members - {types.NoneType}
    is_list = typing.get_origin(annotation) is tuple
    value_type = typing.get_args(annotation)[0] if is_list else annotation
    if value_type not in _VALUE_TYPES:
        raise TypeError(f"The flag {field.name} is a {annotation}; use bool, int, float, str or a tuple of one.")
    return FlagSpec(
        name=field.name,
        group=group,
        value_type=value_type,
        is_list=is_list,
        is_optional=is_optional,
        default=field.default,
        **{"help": "", **field.metadata},
    )
