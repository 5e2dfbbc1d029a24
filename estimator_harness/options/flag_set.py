"""All the flags of one workload or command, and their parsing into `Settings`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.options.declare import REQUIRED, Flags, FlagSpec, flag, specs_of
from estimator_harness.options.flagfiles import expand_flagfiles
from estimator_harness.options.settings import Settings
from estimator_harness.options.spelling import assignments
from estimator_harness.options.values import ValueParser, as_text

_OWN_LOGGING = "the harness does its own logging, on stderr"


class _AbslLogging(Flags):
    """Every absl program has these, so old command lines hold them. They are not recorded."""

    logtostderr: bool = flag(False, no_effect=_OWN_LOGGING)
    alsologtostderr: bool = flag(False, no_effect=_OWN_LOGGING)
    showprefixforinfo: bool = flag(True, no_effect=_OWN_LOGGING)
    stderrthreshold: str = flag("fatal", no_effect=_OWN_LOGGING)
    verbosity: str = flag("0", short="v", no_effect=_OWN_LOGGING)
    logger_levels: str = flag("", no_effect=_OWN_LOGGING)
    log_dir: str = flag("", no_effect=_OWN_LOGGING)


class FlagSet:
    def __init__(
        self,
        groups: Sequence[type[Flags]],
        defaults: Mapping[str, Any] | None = None,
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self._groups = groups
        self.specs: dict[str, FlagSpec] = {}
        for spec in (spec for group in groups for spec in specs_of(group)):
            if first := self.specs.get(spec.name):
                raise UsageError(f"--{spec.name} is declared in {first.group!r} and in {spec.group!r}. Rename one.")
            self.specs[spec.name] = spec
        for name, default in (defaults or {}).items():
            self.specs[name] = dataclasses.replace(self.specs[name], default=default)
        for alias, name in (aliases or {}).items():
            self.specs[name] = dataclasses.replace(self.specs[name], short=self.specs[name].short or alias)

        own = {**_by_every_name(list(self.specs.values())), **{a: self.specs[n] for a, n in (aliases or {}).items()}}
        self._accepted = {**_by_every_name(specs_of(_AbslLogging)), **own}

    def parse(self, words: Sequence[str]) -> Settings:
        specs = {spec.name: spec for spec in self._accepted.values()}
        flag_values = flags.FlagValues()
        for spec in specs.values():
            flags.DEFINE(ValueParser(spec), spec.name, None, spec.help, flag_values, module_name=__name__)
        try:
            flag_values(["", *assignments(expand_flagfiles(words), self._accepted)])
        except flags.IllegalFlagValueError as error:
            # absl wraps the parser's message in one of its own.
            raise UsageError(str(error.__cause__ or error.__context__ or error)) from None

        given = {name: flag_values[name].value for name in specs if flag_values[name].present}
        changed = (specs[name] for name, value in given.items() if value != specs[name].default)
        _refuse_unsupported([spec for spec in changed if not spec.supported], given)
        settings = Settings({name: given.get(name, spec.default) for name, spec in self.specs.items()}, given)
        for name, value in settings.items():
            if value is REQUIRED:
                raise UsageError(f"--{name} is required. {self.specs[name].help}")
        for group in self._groups:
            group.of(settings)
        for name in given:
            if specs[name].no_effect:
                warn(f"--{name} has no effect: {specs[name].no_effect}.")
        return settings


def _by_every_name(specs: Sequence[FlagSpec]) -> dict[str, FlagSpec]:
    return {**{spec.short: spec for spec in specs if spec.short}, **{spec.name: spec for spec in specs}}


def _refuse_unsupported(specs: Sequence[FlagSpec], given: Mapping[str, Any]) -> None:
    if specs:
        listed = ", ".join(f"--{spec.name}={as_text(given[spec.name])}" for spec in specs)
        raise UsageError(f"Not supported yet: {listed}. Leave {'it' if len(specs) == 1 else 'them'} out.")
