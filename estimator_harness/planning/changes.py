"""Finds how a launch differs from a recorded one, and which of the differences `--allow_changes` permits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from estimator_harness.api.sources import Data
from estimator_harness.base.errors import UsageError, did_you_mean
from estimator_harness.base.strict_json import plain
from estimator_harness.options.declare import REQUIRED, FlagSpec, Kind
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import has_changed, redact
from estimator_harness.options.settings import DEFAULT, MACHINE, Settings
from estimator_harness.options.values import as_text
from estimator_harness.planning.inheritance.recorded_paths import names_same_paths
from estimator_harness.run_folder import history_events
from estimator_harness.run_folder.history import Launch

DATA = "data"
"""The name that stands for the data itself, in a `Change` and in `--allow_changes`."""
_PARAMS = "params."


class Change(NamedTuple):
    """One difference between two launches: in a flag, in an entry of `Data.params`, or in the data."""

    flag: str
    kind: Kind
    before: Any
    after: Any

    @property
    def is_of_the_data(self) -> bool:
        """Whether the data's content has changed, as opposed to a workload's flag that is named `data`."""
        return self.flag == DATA and isinstance(self.before, Mapping)

    def __str__(self) -> str:
        if self.is_of_the_data:
            return f"the data ({', '.join(self.before)}) has other content"
        before, after = (as_text(value) or "unset" for value in (self.before, self.after))
        return f"{'' if self.flag.startswith(_PARAMS) else '--'}{self.flag}: {before} -> {after}"


def allowed_flags(settings: Settings, flag_set: FlagSet) -> set[str]:
    """Returns the long names of the flags that `--allow_changes` names."""
    names = map(_as_flag, settings.allow_changes)
    return {flag_set.by_every_name[name].name for name in names if name in flag_set.by_every_name}


def allowed_names(settings: Settings, flag_set: FlagSet, data: Data) -> set[str]:
    """Returns all that `--allow_changes` names, spelled as in `Change.flag`, and refuses an unknown name.

    The user may name an entry of `Data.params` without the prefix `params.`.
    """
    known = {name: spec.name for name, spec in flag_set.by_every_name.items()}
    known |= {DATA: DATA, "data_dir": DATA, data.batch_size_flag: data.batch_size_flag}
    allowed = set()
    for name in settings.allow_changes:
        meanings = {known[_as_flag(name)]} if _as_flag(name) in known else set()
        if _is_protected(parameter := name.removeprefix(_PARAMS), data.fixed_params):
            meanings.add(_PARAMS + parameter)
        if not meanings:
            candidates = [*known, *(_PARAMS + each for each in data.fixed_params)]
            hint = did_you_mean(_as_flag(name), candidates) or f" Name flags, or {DATA}."
            raise UsageError(f"--allow_changes: {_as_flag(name)} is no flag.{hint}")
        allowed |= meanings
    return allowed


def _as_flag(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def is_within(name: str, outer_names: Collection[str]) -> bool:
    """Returns whether `name` is one of `outer_names`, or an entry of a nested dictionary below one of them.

    >>> is_within("model.depth", ["model"]), is_within("model_size", ["model"])
    (True, False)
    """
    return any(f"{name}.".startswith(f"{outer}.") for outer in outer_names)


def _is_protected(parameter: str, fixed: Collection[str]) -> bool:
    """Returns whether the parameter is fixed, lies within a fixed dictionary, or holds a fixed entry."""
    return is_within(parameter, fixed) or any(is_within(each, [parameter]) for each in fixed)


def differs(spec: FlagSpec, recorded: Any, now: Any) -> bool:
    """Returns whether a flag's recorded value differs from `now`, whose secrets are masked already.

    The recorded value is masked again, since an earlier version may have masked other secrets.
    """
    return has_changed(_masked(spec, recorded), now)


def _masked(spec: FlagSpec, value: Any) -> Any:
    return redact({spec.name: value}, {spec.name: spec})[spec.name]


def flag_changes(record: Launch, flags: Mapping[str, Any], settings: Settings, flag_set: FlagSet) -> list[Change]:
    """Returns the changes from the record's flags to `flags`, which are this launch's in recorded form.

    A flag that the record lacks was added to the workload since, so a value that the user gives it is compared with
    its default. Another trainer's record may simply omit a flag, which is then not compared.
    """

    def is_left_to_the_machine(name: str) -> bool:
        return (name == "num_gpus" or record.origin_of(name) == str(MACHINE)) and settings.origin_of(name) == DEFAULT

    added = {
        name: None if spec.default is REQUIRED else plain(spec.default)
        for name, spec in flag_set.specs.items()
        if record.mode == history_events.TRAIN and settings.was_given(name)
    }
    before = {**added, **record.flags}
    return [
        Change(name, spec.on_resume, _masked(spec, before[name]), flags[name])
        for name, spec in flag_set.specs.items()
        if spec.replayed
        and name in before
        and differs(spec, before[name], flags[name])
        and not is_left_to_the_machine(name)
        and not (name in record.flags and names_same_paths(record, spec, flags[name]))
    ]


def param_changes(record: Launch, params: Mapping[str, Any], fixed: Collection[str]) -> list[Change]:
    """Returns the changes in `Data.params`. Those within `fixed` count as fixed, and the others as tracked."""
    found = _differences(redact(params if record.start.params is None else record.start.params), params)
    return [Change(_PARAMS + n, "fixed" if _is_protected(n, fixed) else "tracked", old, new) for n, old, new in found]


def _differences(
    before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """Yields the dotted name, the old value and the new value of each differing entry of two nested dictionaries."""
    for name in {**before, **after}:
        old, new = before.get(name), after.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            yield from _differences(old, new, f"{prefix}{name}.")
        elif has_changed(old, new):
            yield prefix + name, old, new


def with_global_batch_fixed(
    changes: Sequence[Change], record: Launch, settings: Settings, flag_set: FlagSet, data: Data
) -> list[Change]:
    """Returns `changes` with another global batch counted as fixed, and another split among the replicas as free.

    This holds whatever the batch size's flag declares.
    """
    by_flag, name = {change.flag: change for change in changes}, data.batch_size_flag
    if name in by_flag:
        by_flag[name] = by_flag[name]._replace(kind="fixed")
    elif (before := record.start.batch_size or data.batch_size) != data.batch_size:
        by_flag[name] = Change(name, "fixed", before, data.batch_size)

    old, new = record.replica_count or settings.replica_count, settings.replica_count
    for flag, spec in flag_set.specs.items():
        if old == new or not (spec.per_replica and record.flags.get(flag) and settings[flag]):
            continue
        if record.flags[flag] * old == settings[flag] * new:
            by_flag[flag] = Change(flag, "free", record.flags[flag], settings[flag])
        elif flag == name or spec.on_resume == "fixed":
            by_flag[flag] = Change(
                flag, "fixed", _on_replicas(record.flags[flag], old), _on_replicas(settings[flag], new)
            )
    return list(by_flag.values())


def _on_replicas(value: int, replicas: int) -> str:
    return f"{value} on each of {replicas} replicas" if replicas > 1 else f"{value} on one replica"


def data_changes(record: Launch, fingerprints: Mapping[str, str]) -> list[Change]:
    """Returns one fixed change if any part of the data has other content than recorded, and else none."""
    parts = differing_data(record, fingerprints)
    before, after = ({part: side[part] for part in parts} for side in (record.start.data or {}, fingerprints))
    return [Change(DATA, "fixed", before, after)] if parts else []


def differing_data(record: Launch, fingerprints: Mapping[str, str]) -> list[str]:
    """Returns the parts of the data, such as "train", whose fingerprints differ from the recorded ones."""
    return [part for part, now in fingerprints.items() if (record.start.data or {}).get(part, now) != now]
