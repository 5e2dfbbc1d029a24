"""Fills in the flags that a launch inherits from a checkpoint's record, or infers from its variables."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from estimator_harness.api.workload import Workload
from estimator_harness.base.console import tell, warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.signatures import accepts_argument
from estimator_harness.options.declare import FlagSpec, Kind
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import REDACTED, holds_redaction, is_secret_flag
from estimator_harness.options.settings import CHECKPOINT, DEFAULT, Settings
from estimator_harness.options.values import ValueParser, as_assignment, as_text, shown_assignment
from estimator_harness.planning.inheritance.recorded_paths import relocated
from estimator_harness.planning.invocation import Invocation
from estimator_harness.run_folder.history import Launch

ShapeReader = Callable[[AnyPath], Mapping[str, Sequence[int]]]
"""A function from a checkpoint's prefix to the shapes of its variables, by name."""


def for_reading(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """Returns the settings with the recorded network, preprocessing and data, for a launch that does not train."""
    names = [name for name, spec in invocation.flag_set.specs.items() if spec.inherited and _affects_results(spec)]
    shown = invocation.shown(settings)
    for name, spec in invocation.flag_set.specs.items():
        # Two networks can have the same variables, and then the checkpoint fits both.
        is_fixed = spec.network and spec.on_resume == "fixed"
        if is_fixed and settings.was_given(name) and record.flags.get(name) not in (None, [], REDACTED, shown[name]):
            trained = shown_assignment(spec, record.flags[name])
            warn(f"The checkpoint was trained with {trained}, not {as_text(shown[name])}.")
    return _inherit(invocation, settings, record, names)


def with_flags_from_shapes(workload: Workload, settings: Settings, shapes: Mapping[str, Sequence[int]]) -> Settings:
    """Returns the settings with the flags that the workload infers from a checkpoint's shapes, unless given."""
    if not (shapes and (infer := workload.flags_of_checkpoint)):
        return settings
    inferred = infer(shapes, settings=settings) if accepts_argument(infer, "settings") else infer(shapes)
    return settings.with_values({n: value for n, value in inferred.items() if not settings.was_given(n)}, CHECKPOINT)


def with_flags_from_arrays(workload: Workload, settings: Settings, arrays: Mapping[str, Any]) -> Settings:
    """Returns the settings with the flags that the workload infers from the arrays of an imported checkpoint."""
    shapes = {name: list(getattr(array, "shape", ())) for name, array in arrays.items()}
    return with_flags_from_shapes(workload, settings, shapes)


def _affects_results(spec: FlagSpec) -> bool:
    """Returns whether a flag can change results. Of the free flags, only paths and patterns can."""
    is_path = spec.value_type in (str, Path) and not (spec.is_list or spec.choices or spec.no_effect)
    return spec.network or (spec.supported and (spec.on_resume != "free" or is_path))


def for_warm_start(invocation: Invocation, settings: Settings, record: Launch) -> Settings:
    """Returns the settings with the network's flags from the record of a warm-start checkpoint, and prints them."""
    specs = invocation.flag_set.specs
    names = [name for name, spec in specs.items() if spec.network]
    filled = _inherit(invocation, settings, record, names)
    if taken := [shown_assignment(specs[name], filled[name]) for name in names if filled[name] != settings[name]]:
        tell(f"From the record of the warm-start checkpoint: {' '.join(taken)}.")
    return filled


def _inherit(invocation: Invocation, settings: Settings, record: Launch, names: Collection[str]) -> Settings:
    """Returns the settings with the recorded value of each flag in `names` that this launch has not set."""

    def is_unset(name: str) -> bool:
        return settings.origin_of(name) == DEFAULT or settings.origin_of(name).source == CHECKPOINT.source

    stored = {name: record.flags[name] for name in replayable(invocation, names) if name in record.flags}
    stored = {name: value for name, value in stored.items() if is_unset(name)}
    secrets = {name: stored.pop(name) for name in list(stored) if holds_redaction(stored[name])}
    chosen = {name: value for name, value in secrets.items() if record.origin_of(name) != str(DEFAULT)}
    ask_for_secrets(chosen, invocation.flag_set, "The checkpoint's record", needed=("fixed",))
    values = parse_recorded(stored, invocation.flag_set, record, "The checkpoint's record")
    return settings.with_changed_values(values, CHECKPOINT)


def ask_for_secrets(masked: Mapping[str, Any], flag_set: FlagSet, source: str, needed: tuple[Kind, ...]) -> None:
    """Refuses the launch if a masked flag is of a `needed` kind, or if its value holds more than the secret.

    Any other masked flag only causes a warning, since a credential grants access and changes no result.
    """
    for name, value in masked.items():
        lack = f"{source}: --{name} is a secret, and was not recorded."
        if value != REDACTED:
            raise UsageError(f"{source} has {as_assignment(name, value)}. Give that flag again, with its secret.")
        if flag_set.specs[name].on_resume in needed or not is_secret_flag(flag_set.specs[name]):
            raise UsageError(f"{lack} Give it again, or give --{name} its default to do without it.")
        warn(f"{lack} Give it again if this launch needs it.")


def replayable(invocation: Invocation, names: Iterable[str]) -> list[str]:
    """Returns the flags among `names` that may come from a record, which excludes actions and output paths."""
    wanted = set(names) - {*invocation.workload.modes, invocation.workload.resume_flag}
    return [name for name, spec in invocation.flag_set.specs.items() if spec.replayed and name in wanted]


def parse_recorded(stored: Mapping[str, Any], flag_set: FlagSet, launch: Launch | None, source: str) -> dict[str, Any]:
    """Turns recorded JSON values into flag values. Relative paths are resolved from where `launch` was started."""
    specs = flag_set.specs
    try:
        values = {name: ValueParser(specs[name]).from_json(value) for name, value in stored.items()}
    except UsageError as error:
        raise UsageError(f"{source} has {error} Give that flag yourself.") from None
    return {name: relocated(launch, specs[name], value) if launch else value for name, value in values.items()}
