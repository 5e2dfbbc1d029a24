"""Rewrites absl's and argparse's ways to spell a flag as `--long_name=value`, and refuses all else."""

import re
from collections import deque
from collections.abc import Iterable, Mapping

from estimator_harness.errors import UsageError, did_you_mean
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.values import BOOLEAN_WORDS

_FLAG = re.compile(r"--?(?P<name>[A-Za-z_][\w-]*)(=(?P<value>.*))?", re.DOTALL)


def assignments(words: Iterable[str], specs: Mapping[str, FlagSpec]) -> list[str]:
    """`specs` holds each flag under its long name and its short ones."""
    remaining = deque(word for word in words if word != "--")
    optional_names = _take_undefok(remaining)
    result: list[str] = []
    while remaining:
        word = remaining.popleft()
        match = _FLAG.fullmatch(word)
        if not match:
            raise _stray_word(word, result, specs)
        name, value = match["name"].replace("-", "_"), match["value"]
        if name in specs:
            spec = specs[name]
            result.append(f"--{spec.name}={_take_value(spec, remaining) if value is None else value}")
        elif negated := _negated(name, specs):
            if value is not None:
                raise UsageError(f"{word}: this form takes no value. Write --{name} or --{negated.name}={value}.")
            result.append(f"--{negated.name}=false")
        elif name not in optional_names and name.removeprefix("no") not in optional_names:
            long_names = (spec.name for spec in specs.values())
            hint = did_you_mean(name, long_names, prefix="--") or " --helpfull lists all flags."
            raise UsageError(f"Unknown flag --{match['name']}.{hint}")
    return result


def _take_undefok(words: deque[str]) -> set[str]:
    """absl's `--undefok=a,b` names flags that may be unknown."""
    lists = [word for word in words if word.startswith("--undefok=")]
    for word in lists:
        words.remove(word)
    return {name.strip() for word in lists for name in word.partition("=")[2].split(",")}


def _negated(name: str, specs: Mapping[str, FlagSpec]) -> FlagSpec | None:
    spec = specs.get(name.removeprefix("no").removeprefix("_")) if name.startswith("no") else None
    return spec if spec and spec.value_type is bool else None


def _take_value(spec: FlagSpec, remaining: deque[str]) -> str:
    if spec.value_type is bool:
        return remaining.popleft() if remaining and remaining[0].lower() in BOOLEAN_WORDS else "true"
    values: list[str] = []
    while remaining and not _FLAG.fullmatch(remaining[0]) and (spec.is_list or not values):
        values.append(remaining.popleft())
    if not values:
        raise UsageError(f"--{spec.name} needs a value. Write --{spec.name}=VALUE.")
    return ",".join(value.removesuffix(",") for value in values) if spec.is_list else values[0]


def _stray_word(word: str, before: list[str], specs: Mapping[str, FlagSpec]) -> UsageError:
    place = f" after {before[-1]}" if before else ""
    bare = word.lstrip("-\u2010\u2011\u2012\u2013\u2014")  # Word processors turn -- into a dash.
    if bare.partition("=")[0].replace("-", "_") in specs:
        return UsageError(f"Stray word {word!r}{place}. Did you mean --{bare}?")
    return UsageError(f"Stray word {word!r}{place}. Write --flag=value, and quote a value that has spaces.")
