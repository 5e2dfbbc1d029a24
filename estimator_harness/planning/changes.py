"""How a launch differs from the one that made its checkpoint, and whether it may."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from estimator_harness.errors import UsageError, did_you_mean
from estimator_harness.options.declare import Kind
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.settings import DEFAULT, MACHINE, Settings
from estimator_harness.options.values import as_text
from estimator_harness.run_folder.history import Launch

DATA = "data"
"""Stands for the data itself, in a change and in `--allow_changes`."""


class Change(NamedTuple):
    flag: str
    kind: Kind
    before: Any
    after: Any

    @property
    def is_of_the_data(self) -> bool:
        """A workload may also have a flag of that name."""
        return self.flag == DATA and isinstance(self.before, Mapping)

    def __str__(self) -> str:
        if self.is_of_the_data:
            return f"the data ({', '.join(self.before)}) has other content"
        before, after = (as_text(value) or "unset" for value in (self.before, self.after))
        return f"--{self.flag}: {before} -> {after}"


def allowed_names(settings: Settings, flag_set: FlagSet, batch_size_flag: str) -> set[str]:
    known = {batch_size_flag: batch_size_flag, **{name: spec.name for name, spec in flag_set.by_every_name.items()}}
    known |= {DATA: DATA, "data_dir": DATA}
    names = [name.lstrip("-").replace("-", "_") for name in settings.allow_changes]
    if unknown := next((name for name in names if name not in known), None):
        hint = did_you_mean(unknown, known) or f" Name flags, or {DATA}."
        raise UsageError(f"--allow_changes: {unknown} is no flag.{hint}")
    return {known[name] for name in names}


def of_flags(record: Launch, flags: Mapping[str, Any], settings: Settings, flag_set: FlagSet) -> list[Change]:
    """`flags` are this launch's, as they would be recorded. One that the record lacks cannot be compared."""

    def is_left_to_the_machine(name: str) -> bool:
        return (name == "num_gpus" or record.origin_of(name) == str(MACHINE)) and settings.origin_of(name) == DEFAULT

    return [
        Change(name, spec.on_resume, record.flags[name], flags[name])
        for name, spec in flag_set.specs.items()
        if spec.replayed and record.flags.get(name, flags[name]) != flags[name] and not is_left_to_the_machine(name)
    ]


def with_those_of_the_data(
    changes: Sequence[Change], record: Launch, fingerprints: Mapping[str, str], batch_size: int, batch_size_flag: str
) -> list[Change]:
    """The global batch is fixed, whatever its flag declares."""
    result = [change._replace(kind="fixed") if change.flag == batch_size_flag else change for change in changes]
    before = record.start.get("batch_size", batch_size)
    if before != batch_size and all(change.flag != batch_size_flag for change in changes):
        result.append(Change(batch_size_flag, "fixed", before, batch_size))
    if parts := differing_data(record, fingerprints):
        result.append(
            Change(
                DATA, "fixed", *({part: side[part] for part in parts} for side in (record.start["data"], fingerprints))
            )
        )
    return result


def differing_data(record: Launch, fingerprints: Mapping[str, str]) -> list[str]:
    return [part for part, now in fingerprints.items() if record.start.get("data", {}).get(part, now) != now]


def refuse_fixed(changes: Sequence[Change], allowed: set[str], checkpoint: object) -> None:
    fixed = [change for change in changes if change.kind == "fixed"]
    if refused := [change for change in fixed if change.flag not in allowed]:
        listed = "".join(f"\n  {change}" for change in refused)
        raise UsageError(
            f"{checkpoint} was trained otherwise, in what must stay fixed within a run:{listed}\n"
            "Go back to that, use another --model_dir, or go on knowingly with "
            f"--allow_changes={','.join(change.flag for change in fixed)}."
        )
