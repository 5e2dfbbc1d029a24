"""Converts the arguments of a script's argparse parser to the harness's flags, each named after its `dest`."""

import argparse
import inspect
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import REQUIRED, FlagSpec
from estimator_harness.options.flag_words import FLAG
from estimator_harness.options.settings import Settings
from estimator_harness.options.spelling import Assignment, Word
from estimator_harness.options.values import as_assignment, as_text, shown_assignment

_GROUP = "The script's own"
_TYPES = (bool, int, float, str, Path)
# argparse has no public way to list a parser's arguments, or to tell their kinds apart.
_WITH_VALUE = (argparse._StoreAction, argparse._AppendAction)
_CONSTANT = (argparse._StoreConstAction, argparse._StoreTrueAction, argparse._StoreFalseAction)
_IGNORED = (argparse._HelpAction, argparse._VersionAction)


class ParserFlags:
    """The flags of one argparse parser. An argument that no flag can stand for raises `UsageError`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parser = parser
        by_dest: dict[str, list[argparse.Action]] = {}
        for action in parser._actions:
            if not isinstance(action, _IGNORED):
                _check_is_supported(action)
                by_dest.setdefault(action.dest, []).append(action)
        self.specs = [self._spec(actions) for actions in by_dest.values()]
        self.specs += [_spec_of_default(dest, value) for dest, value in parser._defaults.items() if dest not in by_dest]
        self.aliases: dict[str, str] = {}
        """The flag that each further name stands for."""
        self._constants: dict[str, str] = {}
        self._with_value = {a.dest: a for actions in by_dest.values() for a in actions if type(a) in _WITH_VALUE}
        for action in (action for actions in by_dest.values() for action in actions):
            for option in action.option_strings:
                if type(action) not in _WITH_VALUE and (constant := _constant(action, option)) is not True:
                    self._constants[_name(option)] = as_assignment(action.dest, constant)
                elif _name(option) != action.dest:
                    self.aliases[_name(option)] = action.dest

    def respelled(self, words: Iterable[Word]) -> list[Word]:
        """Rewrites the options that the harness would read otherwise than argparse does.

        An option that stores a constant, such as `--no-shuffle`, becomes an assignment to its flag. A boolean option
        with a value is joined to that value, which only its `type` function may know as true or false.
        """
        booleans = {spec.name for spec in self.specs if spec.value_type is bool} & self._with_value.keys()
        result, remaining = [], deque(words)
        while remaining:
            text, origin = remaining.popleft()
            name = _name(text) if text.startswith("-") else ""
            if self.aliases.get(name, name) in booleans and remaining and not FLAG.fullmatch(remaining[0].text):
                text = f"{text}={remaining.popleft().text}"
            result.append(Word(self._constants.get(name, text), origin))
        return result

    def converted(self, assignment: Assignment) -> Assignment:
        """Passes the text of a value through its argument's `type` function, if it has one."""
        action = self._with_value.get(assignment.name)
        if not action or not (function := _own_function(action)) or not assignment.value:
            return assignment
        spec = next(spec for spec in self.specs if spec.name == action.dest)
        try:
            texts = [as_text(function(text)) for text in _items(assignment.value, action)]
        except (argparse.ArgumentTypeError, TypeError, ValueError) as error:
            raise UsageError(f"{shown_assignment(spec, assignment.value)}: {error}") from None
        if not all(_converts_to_itself(text, function) for text in texts):
            raise _unsupported(action, "its type function does not accept its own result", "Convert the value later")
        return assignment._replace(value=",".join(texts))

    def check(self, settings: Settings) -> None:
        """Raises `UsageError` for a list of the wrong length, or for flags that exclude each other."""
        for action in self._with_value.values():
            count = len(settings[action.dest] or ()) if action.nargs else 0
            is_wrong = count == 0 if action.nargs == "+" else isinstance(action.nargs, int) and count != action.nargs
            if is_wrong and settings.was_given(action.dest):
                wanted = "1 or more" if action.nargs == "+" else action.nargs
                raise UsageError(f"--{action.dest} has {count} value(s). Give {wanted}.")
        for group in self._parser._mutually_exclusive_groups:
            defaults = {spec.name: spec.default for spec in self.specs}
            names = list(dict.fromkeys(action.dest for action in group._group_actions))
            if len(chosen := [name for name in names if settings[name] != defaults[name]]) > 1:
                raise UsageError(f"--{chosen[0]} and --{chosen[1]} exclude each other. Use one.")
            if group.required and not chosen and not any(map(settings.was_given, names)):
                raise UsageError(f"One of {', '.join(f'--{name}' for name in names)} is required.")

    def _spec(self, actions: Sequence[argparse.Action]) -> FlagSpec:
        """Returns the flag of the arguments that share a `dest`."""
        with_value = [action for action in actions if type(action) in _WITH_VALUE]
        if len(with_value) > 1:
            raise _unsupported(with_value[1], "another argument with a value has its dest", "Merge the two")
        action = (with_value or actions)[0]
        default = next((each.default for each in actions if each.default is not argparse.SUPPRESS), None)
        if isinstance(default, str) and callable(action.type):
            default = action.type(default)
        is_repeated = type(action) is argparse._AppendAction
        is_list = is_repeated or bool(action.nargs)
        items = [] if default is None else list(default) if is_list and isinstance(default, list | tuple) else [default]
        value_type = _value_type(action, [*items, *(action.choices or ())])
        if any(_plain_type(item) is None for item in items):
            raise _unsupported(action, f"its default is a {type(default).__name__}", "Give it a plain default")
        if value_type is int:
            items = [int(item) if isinstance(item, float) and item.is_integer() else item for item in items]
        is_required = any(each.required for each in actions)
        span = action.choices if isinstance(action.choices, range) and action.choices.step == 1 else None
        return FlagSpec(
            name=action.dest,
            group=_GROUP,
            value_type=value_type,
            is_list=is_list,
            is_repeated=is_repeated,
            is_optional=default is None and not is_required,
            default=REQUIRED if is_required else None if default is None else tuple(items) if is_list else items[0],
            help=" ".join(filter(None, map(self._help, actions))),
            choices=() if span else tuple(map(as_text, action.choices or ())),
            minimum=span[0] if span else None,
            maximum=span[-1] if span else None,
            rare=all(each.help is argparse.SUPPRESS for each in actions),
        )

    def _help(self, action: argparse.Action) -> str:
        has_help = action.help and action.help is not argparse.SUPPRESS
        text = self._parser._get_formatter()._expand_help(action) if has_help else ""
        if type(action) in _CONSTANT and action.const is not True:
            return f"{action.option_strings[-1]} sets it to {as_text(action.const)}{f': {text}' if text else '.'}"
        return text


def _check_is_supported(action: argparse.Action) -> None:
    if isinstance(action, argparse._SubParsersAction):
        raise _unsupported(action, "it has subcommands", "Pass the parser of one subcommand")
    if not action.option_strings:
        raise _unsupported(action, "it is positional", f"Declare it as --{action.dest}")
    if type(action) not in (*_WITH_VALUE, *_CONSTANT, argparse.BooleanOptionalAction):
        raise _unsupported(action, f"its action is {type(action).__name__}", "Store a value or a constant")
    if action.nargs in (argparse.OPTIONAL, argparse.REMAINDER):
        raise _unsupported(action, f"it has nargs={action.nargs!r}", "Use '+', '*', a number or no nargs")
    if type(action) is argparse._AppendAction and (action.nargs or action.default):
        raise _unsupported(action, "it appends lists, or to a default", "Use nargs='+' without an action")
    if isinstance(action.type, argparse.FileType):
        raise _unsupported(action, "it opens a file", "Use type=str, and open the file later")


def _value_type(action: argparse.Action, examples: Sequence[Any]) -> type:
    """Returns the type that an argument declares, or else that of its constant, default or choices."""
    if isinstance(action, argparse.BooleanOptionalAction):
        return bool
    if action.type in _TYPES:
        return action.type
    function = _own_function(action)
    if inspect.isfunction(function) and (returned := function.__annotations__.get("return")) in _TYPES:
        return returned  # type: ignore[no-any-return]
    examples = [action.const] if type(action) in _CONSTANT else examples
    if found := _plain_type(examples[0]) if examples else None if function else str:
        return float if found is int and function and isinstance(_tried(function, "0.5"), float) else found
    raise _unsupported(
        action, "the type of its value is unknown", "Use bool, int, float, str or Path as its type or its default"
    )


def _spec_of_default(dest: str, value: Any) -> FlagSpec:
    """Returns the flag for a value that only `set_defaults` gives."""
    if not (value_type := str if value is None else _plain_type(value)):
        raise UsageError(f"set_defaults gives {dest} a {type(value).__name__}, which no flag can hold. Remove it.")
    return FlagSpec(
        name=dest, group=_GROUP, value_type=value_type, is_list=False, is_optional=value is None, default=value
    )


def _plain_type(value: Any) -> type | None:
    return next((kind for kind in _TYPES if isinstance(value, kind)), None)


def _own_function(action: argparse.Action) -> Callable[[str], Any] | None:
    return action.type if callable(action.type) and action.type not in _TYPES else None


def _tried(function: Callable[[str], Any], text: str) -> Any:
    """Returns the result of a `type` function, or None if it refuses the text."""
    try:
        return function(text)
    except (argparse.ArgumentTypeError, TypeError, ValueError):
        return None


def _converts_to_itself(text: str, function: Callable[[str], Any]) -> bool:
    """Returns whether a converted value can be given again, as the command that continues a run gives it."""
    return as_text(_tried(function, text)) == text


def _items(text: str, action: argparse.Action) -> list[str]:
    return text.split(",") if action.nargs else [text]


def _constant(action: argparse.Action, option: str) -> Any:
    return not option.startswith("--no-") if isinstance(action, argparse.BooleanOptionalAction) else action.const


def _name(option: str) -> str:
    return option.lstrip("-").replace("-", "_")


def _unsupported(action: argparse.Action, reason: str, fix: str) -> UsageError:
    name = action.option_strings[-1] if action.option_strings else action.dest
    return UsageError(f"The argparse argument {name} cannot become a flag, because {reason}. {fix}.")
