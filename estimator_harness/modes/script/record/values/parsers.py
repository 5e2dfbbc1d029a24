"""Notes the namespaces that argparse returns to a script, and the `HParams` objects that the script makes."""

import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from estimator_harness.base.import_hooks import after_import
from estimator_harness.modes.script.record.callers import is_on_behalf_of_the_script


@dataclass
class Parsed:
    """The result of one parse, with those of its subparsers."""

    namespace: Any = None
    """The object that the script got, and may have changed since."""
    values: dict[str, Any] = field(default_factory=dict)
    """The values as they were parsed."""
    defaults: dict[str, Any] = field(default_factory=dict)
    given: set[str] = field(default_factory=set)


parsed: list[Parsed] = []
hparams_objects: list[Any] = []
_running = threading.local()


def watch() -> None:
    after_import("argparse", _watch_argparse)
    after_import("estimator_harness.tf1.contrib.training.hparams", _watch_hparams)


def _watch_argparse(argparse: Any) -> None:
    parser = argparse.ArgumentParser
    for name in ("parse_known_args", "parse_known_intermixed_args"):  # The other ways to parse call these.
        setattr(parser, name, _noting_result(getattr(parser, name)))
    convert = parser._get_values

    @functools.wraps(convert)
    def noting_given(self: Any, action: Any, words: list[str]) -> Any:
        if (result := getattr(_running, "result", None)) and (action.option_strings or words):
            result.given.add(action.dest)
        return convert(self, action, words)

    parser._get_values = noting_given


def _noting_result(parse: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(parse)
    def noting(self: Any, *arguments: Any, **named: Any) -> Any:
        outer = getattr(_running, "result", None)
        result = _running.result = outer or Parsed()
        try:
            namespace, rest = parse(self, *arguments, **named)
        finally:
            _running.result = outer
        values = getattr(namespace, "__dict__", {})
        result.defaults = {name: self.get_default(name) for name in values} | result.defaults
        if not outer and values and is_on_behalf_of_the_script(1):
            result.namespace = namespace
            result.values = {name: copy.copy(v) if isinstance(v, list | dict) else v for name, v in values.items()}
            parsed.append(result)
        return namespace, rest

    return noting


def _watch_hparams(module: Any) -> None:
    initialize = module.HParams.__init__

    @functools.wraps(initialize)
    def noting(self: Any, /, *arguments: Any, **named: Any) -> None:
        initialize(self, *arguments, **named)
        hparams_objects.append(self)

    module.HParams.__init__ = noting
