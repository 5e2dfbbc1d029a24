"""Fills in the flags that a launch takes from a record: a replayed run's, or a checkpoint's own."""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from estimator_harness.console import tell, warn
from estimator_harness.errors import UsageError, did_you_mean
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import holds_redaction
from estimator_harness.options.settings import CHECKPOINT, COMMAND_LINE, DATA, DEFAULT, MACHINE, Origin, Settings
from estimator_harness.options.values import ValueParser, as_assignment
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.planning.invocation import Invocation
from estimator_harness.run_folder import history, hparams, records, strict_json
from estimator_harness.run_folder.history import Launch


def replay(invocation: Invocation) -> Settings:
    """`--hparams_from` acts as if the recorded flags stood in its place."""
    given, flag_set = invocation.given, invocation.flag_set
    if not given.hparams_from:
        return given
    source = f"--hparams_from={given.hparams_from}"
    path = _find_file(as_path(given.hparams_from), source)
    stored = records.by_long_name(strict_json.read_object(path), flag_set)
    if not stored.keys() & flag_set.specs.keys():
        raise UsageError(f"{source} holds no flag of {invocation.workload.name}. Name a run of that workload.")
    for name in stored.keys() - flag_set.specs.keys():
        warn(f"{source}: {name} is no flag, and is left out.{did_you_mean(name, flag_set.specs)}")

    launches = history.read(path.parent) if path.name == hparams.FILE_NAME else []
    latest = next((launch for launch in reversed(launches) if launch.flags == stored), None)
    _warn_of_changes(launches, source)
    # What was found in the data or on the machine is found again.
    found = {name for name in stored if latest and latest.origin_of(name) in (str(DATA), str(MACHINE))}
    names = _replayable(invocation, stored.keys() - found - set(given.given_after("hparams_from")))
    for name in [name for name in names if holds_redaction(stored[name])]:
        names.remove(name)
        if not given.was_given(name):
            warn(f"{source}: --{name} is a secret, and was not recorded. Give it again.")
    values = _typed({name: stored[name] for name in names}, flag_set, latest, source)
    for name, value in values.items():
        if given.origin_of(name) == COMMAND_LINE and strict_json.plain(value) != strict_json.plain(given[name]):
            warn(f"{source} overrides the earlier --{name} with {as_assignment(name, value)}.")
    chosen = {name: value for name, value in values.items() if value != flag_set.specs[name].default}
    origin = Origin("hparams_from", given.hparams_from)
    return given.with_values(values, origin).with_values(chosen, origin._replace(is_choice=True))


def for_reading(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """Evaluation and export see the network, the preprocessing and the data that the checkpoint was trained with."""
    names = [name for name, spec in invocation.flag_set.specs.items() if _bears_on_results(spec)]
    return _inherit(invocation, settings, record, names)


def _bears_on_results(spec: FlagSpec) -> bool:
    # Of the free flags, paths and patterns do. Threads and logging belong to this launch.
    is_path = spec.value_type in (str, Path) and not (spec.is_list or spec.choices or spec.no_effect)
    return spec.network or (spec.supported and (spec.on_resume != "free" or is_path))


def for_warm_start(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    names = [name for name, spec in invocation.flag_set.specs.items() if spec.network]
    filled = _inherit(invocation, settings, record, names)
    if taken := [as_assignment(name, filled[name]) for name in names if filled[name] != settings[name]]:
        tell(f"From the record of the warm-start checkpoint: {' '.join(taken)}.")
    return filled


def for_resuming(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """The same command line must mean the same network, also once the warm-start checkpoint is gone."""
    return _inherit(invocation, settings, record, [n for n in record.flags if record.origin_of(n) == str(CHECKPOINT)])


def _inherit(invocation: Invocation, settings: Settings, record: Launch, names: Collection[str]) -> Settings:
    unset = (name for name in _replayable(invocation, names) if settings.origin_of(name) == DEFAULT)
    stored = {name: record.flags[name] for name in unset if name in record.flags}
    usable = {name: value for name, value in stored.items() if not holds_redaction(value)}
    values = _typed(usable, invocation.flag_set, record, "The checkpoint's record")
    return settings.with_findings(values, CHECKPOINT)


def _replayable(invocation: Invocation, names: Iterable[str]) -> list[str]:
    wanted = set(names) - invocation.workload.modes.keys()
    return [name for name, spec in invocation.flag_set.specs.items() if spec.replayed and name in wanted]


def _typed(stored: Mapping[str, Any], flag_set: FlagSet, launch: Launch | None, source: str) -> dict[str, Any]:
    try:
        values = {name: ValueParser(flag_set.specs[name]).from_json(value) for name, value in stored.items()}
    except UsageError as error:
        raise UsageError(f"{source} has {error} Give that flag yourself.") from None
    if launch and values.get("data_dir") and not as_path(values["data_dir"]).exists():
        # It may be relative to the folder from which that launch was started.
        from_there = os.path.join(launch.start.get("cwd", ""), values["data_dir"])  # noqa: PTH118 - stays text
        values["data_dir"] = from_there if as_path(from_there).exists() else values["data_dir"]
    return values


def _find_file(path: AnyPath, source: str) -> AnyPath:
    if path.is_dir():
        path = path / hparams.FILE_NAME
    if not path.exists():
        raise UsageError(f"{source}: there is no {path}. Name a run folder or its {hparams.FILE_NAME}.")
    return path


def _warn_of_changes(launches: list[Launch], source: str) -> None:
    for launch in launches:
        if names := [change["flag"] for change in launch.start.get("changes", ()) if change["kind"] != "free"]:
            warn(f"{source} changed {', '.join(names)} at step {launch.first_step}. A replay has the last values only.")
