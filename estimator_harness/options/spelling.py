"""Normalizes absl's and argparse's spellings of a flag to `--long_name=value`, and refuses any other word."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from estimator_harness.base.errors import UsageError
from estimator_harness.options.declare import FlagSpec, specs_of
from estimator_harness.options.flag_words import FLAG
from estimator_harness.options.library_flags import LibraryFlags
from estimator_harness.options.secrets import REDACTED, is_secret_flag
from estimator_harness.options.settings import Origin
from estimator_harness.options.suggestions import suggestion
from estimator_harness.options.values import BOOLEAN_WORDS, shown_assignment


class Word(NamedTuple):
    """One word of the command line or of a flagfile."""

    text: str
    origin: Origin


class Assignment(NamedTuple):
    """A flag's long name with the unparsed text of its value."""

    name: str
    value: str
    origin: Origin

    def __str__(self) -> str:
        return f"--{self.name}={self.value}"


def assignments(
    words: Iterable[Word], specs: Mapping[str, FlagSpec], operands: list[str] | None = None
) -> list[Assignment]:
    """Converts the words to assignments, in order.

    `specs` holds each flag under every name that it has. If `operands` is given, the words that belong to no flag are
    appended to it. Otherwise they raise `UsageError`, as an unknown flag does.
    """
    remaining = deque(word for word in words if word.text != "--")
    optional_names = _take_undefok(remaining)
    result: list[Assignment] = []
    while remaining:
        word, origin = remaining.popleft()
        match = FLAG.fullmatch(word)
        if not match:
            if operands is None:
                raise _stray_word(word, result, specs)
            operands.append(word)
            continue
        name, value = match["name"].replace("-", "_"), match["value"]
        if name in specs:
            spec = specs[name]
            if _is_absl_alias_dump(name, value, spec, origin):
                continue
            result.append(Assignment(spec.name, _take_value(spec, remaining) if value is None else value, origin))
        elif negated := _negated(name, specs):
            if value is not None:
                raise UsageError(f"{word}: this form takes no value. Write --{name} or --{negated.name}={value}.")
            result.append(Assignment(negated.name, "false", origin))
        elif name not in optional_names and name.removeprefix("no") not in optional_names:
            raise _unknown_flag(match["name"], origin, specs)
    return result


def _take_undefok(words: deque[Word]) -> set[str]:
    """Removes each `--undefok=a,b`, and returns the names in it, which absl allows to be unknown."""
    names: list[str] = []
    for _ in range(len(words)):
        word = words.popleft()
        spelling, equals, value = word.text.partition("=")
        if spelling in ("--undefok", "-undefok") and equals:
            names += value.split(",")
        else:
            words.append(word)
    return {name.strip().replace("-", "_") for name in names}


def _is_absl_alias_dump(name: str, value: str | None, spec: FlagSpec, origin: Origin) -> bool:
    """Detects the extra line, a Python list, that absl writes to a flagfile for each alias of a `DEFINE_multi` flag."""
    return spec.is_repeated and name != spec.name and bool(origin.file) and (value or "").startswith("[")


def _unknown_flag(name: str, origin: Origin, specs: Mapping[str, FlagSpec]) -> UsageError:
    of_libraries = specs_of(LibraryFlags)
    own = {spec.name: spec for spec in specs.values() if spec not in of_libraries}
    hint = suggestion(name.replace("-", "_"), own.values()) or " --helpfull lists all flags."
    return UsageError(f"Unknown flag --{name}{f' in {origin.file}' * bool(origin.file)}.{hint}")


def _negated(name: str, specs: Mapping[str, FlagSpec]) -> FlagSpec | None:
    spec = specs.get(name.removeprefix("no").removeprefix("_")) if name.startswith("no") else None
    return spec if spec and spec.value_type is bool else None


def _take_value(spec: FlagSpec, remaining: deque[Word]) -> str:
    if spec.value_type is bool:
        return remaining.popleft().text if remaining and remaining[0].text.lower() in BOOLEAN_WORDS else "true"
    values: list[str] = []
    takes_several = spec.is_list and not spec.is_repeated
    while remaining and not FLAG.fullmatch(remaining[0].text) and (takes_several or not values):
        values.append(remaining.popleft().text)
    if not values:
        raise UsageError(f"--{spec.name} needs a value. Write --{spec.name}=VALUE.")
    return ",".join(value.removesuffix(",") for value in values) if takes_several else values[0]


def _stray_word(word: str, before: list[Assignment], specs: Mapping[str, FlagSpec]) -> UsageError:
    place = f" after {shown_assignment(specs[before[-1].name], before[-1].value)}" if before else ""
    bare = word.lstrip("-\u2010\u2011\u2012\u2013\u2014")  # Word processors turn -- into a dash.
    if bare.partition("=")[0].replace("-", "_") in specs:
        return UsageError(f"Stray word {word!r}{place}. Did you mean --{bare}?")
    if before and is_secret_flag(specs[before[-1].name]):
        word = REDACTED  # It may be the rest of a pass phrase.
    return UsageError(f"Stray word {word!r}{place}. Write --flag=value, and quote a value that has spaces.")
