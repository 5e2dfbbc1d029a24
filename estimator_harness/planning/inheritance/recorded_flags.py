"""Fills in the flags that a launch takes from a checkpoint's own record."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_harness.api.workload import Workload
from estimator_harness.base.console import tell, warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.lazy import takes
from estimator_harness.options.declare import FlagSpec, Kind
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import REDACTED, holds_redaction, is_secret_flag
from estimator_harness.options.settings import CHECKPOINT, DEFAULT, Settings
from estimator_harness.options.values import ValueParser, as_assignment, as_text, shown_assignment
from estimator_harness.planning.inheritance.recorded_paths import relocated
from estimator_harness.planning.invocation import Invocation
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch


def for_reading(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """Evaluation and export see the network, the preprocessing and the data that the checkpoint was trained with."""
    names = [name for name, spec in invocation.flag_set.specs.items() if spec.inherited and _bears_on_results(spec)]
    shown = invocation.shown(settings)
    for name, spec in invocation.flag_set.specs.items():
        # Two networks can have the same variables, and then the checkpoint fits both.
        is_fixed = spec.network and spec.on_resume == "fixed"
        if is_fixed and settings.was_given(name) and record.flags.get(name) not in (None, [], REDACTED, shown[name]):
            trained = shown_assignment(spec, record.flags[name])
            warn(f"The checkpoint was trained with {trained}, not {as_text(shown[name])}.")
    return _inherit(invocation, settings, record, names)


def told_by_variables(workload: Workload, settings: Settings, checkpoint: Checkpoint) -> Settings:
    """For an original trainer's checkpoint. Only TensorFlow can read it."""
    if not workload.flags_of_checkpoint:
        return settings
    from estimator_harness.engine.core.integrity import variable_shapes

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
    specs = invocation.flag_set.specs
    names = [name for name, spec in specs.items() if spec.network]
    filled = _inherit(invocation, settings, record, names)
    if taken := [shown_assignment(specs[name], filled[name]) for name in names if filled[name] != settings[name]]:
        tell(f"From the record of the warm-start checkpoint: {' '.join(taken)}.")
    return filled


def _inherit(invocation: Invocation, settings: Settings, record: Launch, names: Collection[str]) -> Settings:
    def is_unset(name: str) -> bool:
        return settings.origin_of(name) == DEFAULT or settings.origin_of(name).source == CHECKPOINT.source

    stored = {name: record.flags[name] for name in replayable(invocation, names) if name in record.flags}
    stored = {name: value for name, value in stored.items() if is_unset(name)}
    secrets = {name: stored.pop(name) for name in list(stored) if holds_redaction(stored[name])}
    chosen = {name: value for name, value in secrets.items() if record.origin_of(name) != str(DEFAULT)}
    ask_for_secrets(chosen, invocation.flag_set, "The checkpoint's record", needed=("fixed",))
    values = typed(stored, invocation.flag_set, record, "The checkpoint's record")
    return settings.with_findings(values, CHECKPOINT)


def ask_for_secrets(masked: Mapping[str, Any], flag_set: FlagSet, source: str, needed: tuple[Kind, ...]) -> None:
    """Refuses to go on without a masked value of a `needed` kind, or one that holds more than its secret.

    Any other is taken for a credential, which opens a door and changes no result.
    """
    for name, value in masked.items():
        lack = f"{source}: --{name} is a secret, and was not recorded."
        if value != REDACTED:
            raise UsageError(f"{source} has {as_assignment(name, value)}. Give that flag again, with its secret.")
        if flag_set.specs[name].on_resume in needed or not is_secret_flag(flag_set.specs[name]):
            raise UsageError(f"{lack} Give it again, or give --{name} its default to do without it.")
        warn(f"{lack} Give it again if this launch needs it.")


def replayable(invocation: Invocation, names: Iterable[str]) -> list[str]:
    """Returns those of the flags that are neither actions nor outputs."""
    wanted = set(names) - {*invocation.workload.modes, invocation.workload.resume_flag}
    return [name for name, spec in invocation.flag_set.specs.items() if spec.replayed and name in wanted]


def typed(stored: Mapping[str, Any], flag_set: FlagSet, launch: Launch | None, source: str) -> dict[str, Any]:
    """Turns recorded values into flag values. Relative paths are read from where `launch` was started."""
    specs = flag_set.specs
    try:
        values = {name: ValueParser(specs[name]).from_json(value) for name, value in stored.items()}
    except UsageError as error:
        raise UsageError(f"{source} has {error} Give that flag yourself.") from None
    return {name: relocated(launch, specs[name], value) if launch else value for name, value in values.items()}
