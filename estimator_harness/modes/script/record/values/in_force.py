"""Gathers a script's values from absl, argparse, `HParams` and the Estimator's `params`, and names each one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from absl import flags

from estimator_harness.modes.script.record.values import parsers
from estimator_harness.modes.script.record.values.describing import described, entries_of
from estimator_harness.options.absl_flags import aliases_of, own_flags
from estimator_harness.options.secrets import is_secret, redact
from estimator_harness.options.settings import COMMAND_LINE, DEFAULT

FLAGS = "flags"
HPARAMS = "hparams"
PARAMS = "params"
ORIGINS = {HPARAMS: "HParams", PARAMS: "params"}
"""The origins of the values that are no flags, by their source."""
_SCRIPT = "script"

Sources = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Values:
    """A script's values at one moment, as plain data with secrets masked."""

    sources: Sources
    """The values by source and name. A source without values is left out."""
    flag_origins: Mapping[str, str]
    flag_defaults: Mapping[str, Any]
    secret_flags: Mapping[str, bool] = field(default_factory=dict)
    """Whether each of absl's flags is a secret, under each of its names."""

    def was_given(self, flag: str) -> bool:
        return is_of_the_command_line(self.flag_origins.get(flag))

    def as_recorded(self) -> dict[str, Any]:
        """Returns the `flags`, `origins` and `defaults` of a start event.

        Where sources disagree, a flag that was given keeps the plain name, and otherwise the source nearest to the
        model does. The other values get their source as a prefix.
        """
        own = self.sources.get(FLAGS, {})
        given = [(FLAGS, name) for name in own if self.was_given(name)]
        others = [(source, name) for source in (PARAMS, HPARAMS) for name in self.sources.get(source, {})]
        values: dict[str, Any] = {}
        origins: dict[str, str] = {}
        defaults = {}
        for source, name in (*given, *others, *((FLAGS, name) for name in own)):
            value = self.sources[source][name]
            shown = name if values.get(name, value) == value else f"{source}.{name}"
            values[shown] = value
            if source != FLAGS:
                origins.setdefault(shown, ORIGINS[source])
                continue
            origins[shown] = self.flag_origins[name]  # A parameter that only repeats a flag has the flag's origin.
            if self.flag_defaults.get(name) != value:
                defaults[shown] = self.flag_defaults.get(name)
        return {"flags": dict(sorted(values.items())), "origins": origins, "defaults": defaults}


def is_of_the_command_line(origin: str | None) -> bool:
    return (origin or "").startswith(str(COMMAND_LINE))


def absl_values() -> Values:
    """Returns the script's own absl flags alone."""
    defined = own_flags(flags.FLAGS)
    values = redact({name: described(typed(name, flag.value)) for name, flag in sorted(defined.items())})
    defaults = redact({name: described(flag.default) for name, flag in defined.items()})
    origins = {
        name: _origin(bool(flag.present), not flag.present and values[name] != defaults[name])
        for name, flag in defined.items()
    }
    # A value that a later argument overrides is masked like the value in force.
    secret = {
        name: is_secret(long, described(flag.value) or "text")
        for long, flag in defined.items()
        for name in (long, flag.short_name or long)
    }
    secret |= {alias: secret[long] for alias, long in aliases_of(flags.FLAGS).items() if long in secret}
    return Values({FLAGS: values} if values else {}, origins, defaults, secret)


def values_in_force(params: Any) -> Values:
    """Returns all the script's values. `params` are those of the Estimator that the script calls."""
    of_absl = absl_values()
    own, origins, defaults = {**of_absl.sources.get(FLAGS, {})}, {**of_absl.flag_origins}, {**of_absl.flag_defaults}
    for result in parsers.parsed:
        at_first, declared = _recordable(result.values), _recordable(result.defaults)
        for name, value in _recordable(vars(result.namespace)).items():
            is_given = name in result.given
            if not is_given and is_of_the_command_line(origins.get(name)) and own[name] == value:
                continue  # A second parser has taken over the first one's result.
            own[name] = value
            origins[name] = _origin(is_given, name not in at_first or at_first[name] != value)
            defaults[name] = (declared if is_given else at_first).get(name)
    entries = entries_of(params)
    of_params = _recordable(({PARAMS: params} if params is not None else {}) if entries is None else entries)
    of_hparams: dict[str, Any] = {}
    for each in parsers.hparams_objects:
        # A sweep may make all its objects first, and only the one that is passed as `params` is then in force.
        if (found := _recordable(entries_of(each) or {})).keys() != of_params.keys():
            of_hparams |= found
    sources = {FLAGS: own, HPARAMS: of_hparams, PARAMS: of_params}
    return Values({name: each for name, each in sources.items() if each}, origins, defaults, of_absl.secret_flags)


def typed(name: str, value: Any) -> Any:
    """Returns `value` with a list's items as numbers if the default of the absl flag `name` holds numbers.

    absl leaves them strings.
    """
    default = flags.FLAGS[name].default if name in flags.FLAGS else None
    if isinstance(value, list) and isinstance(default, list) and default:
        kinds = {type(item) for item in default}
        if kinds <= {int, float}:
            try:
                numbers = [float(item) for item in value]
            except (TypeError, ValueError):
                return value
            return [int(number) if kinds == {int} and number.is_integer() else number for number in numbers]
    return value


def _recordable(values: Mapping[str, Any]) -> dict[str, Any]:
    return redact({name: described(value) for name, value in values.items()})


def _origin(is_given: bool, is_set_by_the_script: bool) -> str:
    if is_set_by_the_script:
        return f"{COMMAND_LINE}, then {_SCRIPT}" if is_given else _SCRIPT
    return str(COMMAND_LINE if is_given else DEFAULT)
