"""Fills in the flags that a launch takes from a checkpoint's own record."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_harness.console import tell, warn
from estimator_harness.errors import UsageError
from estimator_harness.lazy import takes
from estimator_harness.options.declare import FlagSpec
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import holds_redaction
from estimator_harness.options.settings import CHECKPOINT, DEFAULT, Settings
from estimator_harness.options.values import ValueParser, as_assignment, as_text
from estimator_harness.paths import as_path
from estimator_harness.planning.invocation import Invocation
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.strict_json import plain
from estimator_harness.workload import Workload


def for_reading(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """Evaluation and export see the network, the preprocessing and the data that the checkpoint was trained with."""
    names = [name for name, spec in invocation.flag_set.specs.items() if spec.inherited and _bears_on_results(spec)]
    for name, spec in invocation.flag_set.specs.items():
        # Two networks can have the same variables, and then the checkpoint fits both.
        is_fixed = spec.network and spec.on_resume == "fixed"
        if is_fixed and settings.was_given(name) and record.flags.get(name) not in (None, plain(settings[name])):
            trained = as_assignment(name, record.flags[name])
            warn(f"The checkpoint was trained with {trained}, not {as_text(settings[name])}.")
    return _inherit(invocation, settings, record, names)


def told_by_variables(workload: Workload, settings: Settings, checkpoint: Checkpoint) -> Settings:
    """For an original trainer's checkpoint. Only TensorFlow can read it."""
    if not workload.flags_of_checkpoint:
        return settings
    from estimator_harness.training.integrity import variable_shapes

    return told_by_shapes(workload, settings, variable_shapes(checkpoint.prefix))


def told_by_shapes(workload: Workload, settings: Settings, shapes: Mapping[str, Sequence[int]]) -> Settings:
    if not (shapes and (tell_flags := workload.flags_of_checkpoint)):
        return settings
    told = tell_flags(shapes, settings=settings) if takes(tell_flags, "settings") else tell_flags(shapes)
    return settings.with_values({n: value for n, value in told.items() if not settings.was_given(n)}, CHECKPOINT)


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
    unset = (name for name in replayable(invocation, names) if settings.origin_of(name) == DEFAULT)
    stored = {name: record.flags[name] for name in unset if name in record.flags}
    usable = {name: value for name, value in stored.items() if not holds_redaction(value)}
    values = typed(usable, invocation.flag_set, record, "The checkpoint's record")
    return settings.with_findings(values, CHECKPOINT)


def replayable(invocation: Invocation, names: Iterable[str]) -> list[str]:
    wanted = set(names) - invocation.workload.modes.keys()
    return [name for name, spec in invocation.flag_set.specs.items() if spec.replayed and name in wanted]


def typed(stored: Mapping[str, Any], flag_set: FlagSet, launch: Launch | None, source: str) -> dict[str, Any]:
    try:
        values = {name: ValueParser(flag_set.specs[name]).from_json(value) for name, value in stored.items()}
    except UsageError as error:
        raise UsageError(f"{source} has {error} Give that flag yourself.") from None
    if launch and values.get("data_dir"):
        values["data_dir"] = as_seen_by(launch, values["data_dir"])
    return values


def as_seen_by(launch: Launch, path: str) -> str:
    """A relative path starts where that launch was started, unless the project has moved since."""
    here, cwd = as_path(path), Path(launch.start.get("cwd", "."))
    if not isinstance(here, Path) or (cwd / here).resolve() == here.resolve():
        return path
    # The second form is a checkpoint's prefix.
    return str(cwd / here) if any(map(os.path.exists, (str(cwd / here), f"{cwd / here}.index"))) else path
