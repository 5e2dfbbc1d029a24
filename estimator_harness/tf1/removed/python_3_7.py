"""Functions of the standard library as Python 3.7 had them."""

import errno
import inspect
import json
import random
from collections.abc import Callable, Mapping, MutableSequence, Sequence, Set
from typing import IO, Any, NamedTuple

__all__ = ["errno"]


class ArgSpec(NamedTuple):
    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[Any, ...] | None


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    """Returns a function's `ArgSpec`. Unlike in Python 3.7, it accepts annotations, which libraries now have."""
    spec = inspect.getfullargspec(func)
    return ArgSpec(spec.args, spec.varargs, spec.varkw, spec.defaults)


def formatargspec(
    args: Sequence[str],
    varargs: str | None = None,
    varkw: str | None = None,
    defaults: Sequence[Any] | None = None,
    kwonlyargs: Sequence[str] = (),
    kwonlydefaults: Mapping[str, Any] | None = None,
    annotations: Mapping[str, Any] | None = None,
) -> str:
    values = {**dict(zip(reversed(args), reversed(defaults or ()), strict=False)), **(kwonlydefaults or {})}
    kinds = inspect.Parameter
    names = [
        *((name, kinds.POSITIONAL_OR_KEYWORD) for name in args),
        (varargs, kinds.VAR_POSITIONAL),
        *((name, kinds.KEYWORD_ONLY) for name in kwonlyargs),
        (varkw, kinds.VAR_KEYWORD),
    ]
    parameters = [
        kinds(name, kind, default=values.get(name, kinds.empty), annotation=(annotations or {}).get(name, kinds.empty))
        for name, kind in names
        if name
    ]
    return str(inspect.Signature(parameters))


def load_json(fp: IO[Any], *, encoding: str | None = None, **options: Any) -> Any:
    """Works as `json.load`, but accepts and ignores `encoding` as Python 3.7 did."""
    return json.load(fp, **options)


def loads_json(s: str | bytes, *, encoding: str | None = None, **options: Any) -> Any:
    return json.loads(s, **options)


def seed(a: Any = None, version: int = 2) -> None:
    random.seed(a if isinstance(a, int | float | str | bytes | bytearray | None) else hash(a) % 2**64, version)


def randrange(start: float, stop: float | None = None, step: float = 1) -> int:
    return random.randrange(_whole(start), None if stop is None else _whole(stop), _whole(step))


def randint(a: float, b: float) -> int:
    return random.randint(_whole(a), _whole(b))


def sample(population: Any, k: int, **options: Any) -> list[Any]:
    return random.sample(tuple(population) if isinstance(population, Set) else population, k, **options)


def shuffle(x: MutableSequence[Any], random: Callable[[], float] | None = None) -> None:
    if random is None:
        _shuffle(x)
        return
    for last in range(len(x) - 1, 0, -1):
        other = int(random() * (last + 1))
        x[last], x[other] = x[other], x[last]


_shuffle = random.shuffle


def _whole(number: float) -> int:
    if number != int(number):
        raise ValueError(f"{number} is not a whole number.")
    return int(number)
