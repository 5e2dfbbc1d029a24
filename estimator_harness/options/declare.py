"""Flags are the fields of frozen dataclasses, so that name, type, default and help stand in one place."""

import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

_Group = TypeVar("_Group", bound="Flags")
_VALUE_TYPES = (bool, int, float, str, Path, enum.Enum)

REQUIRED: Any = dataclasses.MISSING

Kind = Literal["free", "tracked", "fixed"]


@dataclass(frozen=True, kw_only=True)
class FlagSpec:
    name: str
    group: str
    value_type: type
    is_list: bool
    is_optional: bool
    default: Any
    help: str = ""
    short: str | None = None
    choices: Sequence[str] = ()
    minimum: float | None = None
    maximum: float | None = None
    no_effect: str | None = None
    supported: bool = True
    on_resume: Kind = "tracked"
    network: bool = False
    replayed: bool = True
    inherited: bool = True
    secret: bool | None = None
    per_replica: bool = False
    rare: bool = False
    is_repeated: bool = False
    """A list to which each mention adds one item, as with absl's `DEFINE_multi`."""


def flag(
    default: Any = REQUIRED,
    help: str = "",
    *,
    short: str | None = None,
    choices: Sequence[str] | None = None,
    minimum: float | None = None,
    maximum: float | None = None,
    no_effect: str | None = None,
    supported: bool = True,
    on_resume: Kind | None = None,
    network: bool | None = None,
    replayed: bool | None = None,
    inherited: bool | None = None,
    secret: bool | None = None,
    per_replica: bool = False,
    rare: bool = False,
) -> Any:
    """Declares a field of a `Flags` class. Without a default, the flag is required.

    Args:
        choices: The values that a string flag may take.
        minimum, maximum: Inclusive bounds of a number, or of each number in a list.
        no_effect: Why the flag changes nothing. It is accepted, and setting it prints this reason.
        supported: If false, any value but the default is refused.
        on_resume: A new value is recorded ("free"), also shown ("tracked", the default), or refused ("fixed").
        network: It shapes the network, so it is fixed, and a warm start takes it from the checkpoint's record.
        replayed: False for an output path or an action, which must never be taken from another launch.
        inherited: False if evaluation and prediction must not take it from the checkpoint's record.
        secret: Whether to keep the value out of the run folder. By default the name decides.
        per_replica: A batch size that counts for each rank or GPU. A resume compares the total.
        rare: `--help` only names it, and `--helpfull` describes it.
    """
    details = {
        "help": help,
        "short": short,
        "choices": choices,
        "minimum": minimum,
        "maximum": maximum,
        "no_effect": no_effect,
        "supported": supported,
        "on_resume": on_resume,
        "network": network,
        "replayed": replayed,
        "inherited": inherited,
        "secret": secret,
        "per_replica": per_replica,
        "rare": rare,
    }
    return dataclasses.field(default=default, metadata={k: v for k, v in details.items() if v is not None})


class Flags:
    """A group of flags. Subclasses become frozen dataclasses, and their docstring heads the group in `--help`.

    A field is a `bool`, `int`, `float`, `str`, `Path` or `Enum`, one of these `| None`, or a `tuple[X, ...]` for a
    list. `__post_init__` may raise `UsageError`; it runs while the command line is parsed.
    `class Logging(Flags, on_resume="free")` sets that for each flag of the group that does not say otherwise.
    """

    __dataclass_fields__: typing.ClassVar[dict[str, Any]]

    def __init_subclass__(cls, on_resume: Kind = "tracked") -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__
        dataclass(frozen=True, kw_only=True)(cls)
        for name in inspect.get_annotations(cls):
            field = cls.__dataclass_fields__[name]
            field.metadata = {"on_resume": _usual_kind(field.metadata, on_resume), **field.metadata}

    @classmethod
    def of(cls: type[_Group], values: Mapping[str, Any]) -> _Group:
        """This group's typed view of `Settings` or `Params`."""
        return cls(**{field.name: values[field.name] for field in dataclasses.fields(cls)})


def specs_of(group: type[Flags]) -> list[FlagSpec]:
    title = inspect.cleandoc(group.__doc__ or "").splitlines()[0].rstrip(".")
    annotations = typing.get_type_hints(group)
    return [_spec(field, annotations[field.name], title) for field in dataclasses.fields(group)]


def _usual_kind(details: Mapping[str, Any], of_group: Kind) -> Kind:
    if details.get("no_effect") or not details.get("replayed", True):
        return "free"
    return "fixed" if details.get("network") else of_group


def _spec(field: dataclasses.Field[Any], annotation: Any, group: str) -> FlagSpec:
    members = set(typing.get_args(annotation))
    is_optional = types.NoneType in members and len(members) == 2
    if is_optional:
        (annotation,) = members - {types.NoneType}
    is_list = typing.get_origin(annotation) is tuple
    value_type = typing.get_args(annotation)[0] if is_list else annotation
    if not (isinstance(value_type, type) and issubclass(value_type, _VALUE_TYPES)):
        raise TypeError(
            f"The flag {field.name} is a {annotation}; use bool, int, float, str, Path, an Enum or a tuple of one."
        )
    if (kind := field.metadata["on_resume"]) not in typing.get_args(Kind):
        raise TypeError(f"The flag {field.name} has on_resume={kind!r}; use 'free', 'tracked' or 'fixed'.")
    choices = tuple(value_type.__members__) if issubclass(value_type, enum.Enum) else ()
    return FlagSpec(
        name=field.name,
        group=group,
        value_type=value_type,
        is_list=is_list,
        is_optional=is_optional,
        default=field.default,
        **{"choices": choices, **field.metadata},
    )
