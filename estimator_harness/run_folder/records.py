"""Reads and begins the records of a run's launches, also in a folder that another trainer wrote."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.strict_json import plain
from estimator_harness.options.declare import REQUIRED, FlagSpec
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import redact
from estimator_harness.options.values import ValueParser
from estimator_harness.run_folder import checkpoints, history, history_events, hparams, layout
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.history_events import End, Start


def launches_in(model_dir: AnyPath, flag_set: FlagSet | None, checkpoint_dir: AnyPath | None = None) -> list[Launch]:
    """Returns the run's launches. A run without a history gets a launch 0, from `hparams.json` and its checkpoints."""
    if launches := history.read(model_dir):
        return launches
    stored, newest = hparams.read(model_dir), checkpoints.newest(checkpoint_dir or model_dir)
    if not newest and not hparams.describes_a_run(stored):
        return []
    specs = flag_set.specs if flag_set else {}
    flags = plain(redact(by_long_name(stored, flag_set), specs))
    start = Start(mode=history_events.ADOPTED, first_step=0, flags=flags, defaults=differing_defaults(flags, specs))
    return [Launch(start, End(ended="before the folder had a history", last_step=newest.step if newest else 0))]


def record_of(prefix: AnyPath, flag_set: FlagSet) -> Launch | None:
    """Returns the launch that made a checkpoint, which may be a copy in `best/` or `periodical/`."""
    launches, step = launches_in(layout.run_that_owns(prefix.parent), flag_set), checkpoints.step_of(prefix)
    maker = None if step is None else history.launch_that_saved(launches, step)
    return maker or latest_training(launches) or next(reversed(launches), None)


def latest_training(launches: Sequence[Launch]) -> Launch | None:
    """Returns the last launch that began to train, whether or not it saved a checkpoint."""
    return next(filter(_began_to_train, reversed(launches)), None)


def _began_to_train(launch: Launch) -> bool:
    """Returns whether the launch had a step to train. A resume records its guarantee only if it has one."""
    if launch.mode == history_events.TRAIN:
        return not launch.start.resumed or bool(launch.start.guarantee)
    return launch.mode != history_events.EVALUATE


def by_long_name(stored: Mapping[str, Any], flag_set: FlagSet | None) -> dict[str, Any]:
    """Returns the flags of an `hparams.json`, without short names and library flags.

    A value is converted to its flag's type if the flag is known and the value fits.
    """
    known = flag_set.by_every_name if flag_set else {}
    values = {}
    for name, value in stored.items():
        if not (spec := known.get(name)):
            if not hparams.is_library_flag(name):
                values[name] = value
        elif name == spec.name or spec.name not in stored:
            values[spec.name] = value
            with contextlib.suppress(UsageError):
                values[spec.name] = plain(ValueParser(spec).from_json(value))
    return dict(sorted(values.items()))


def differing_defaults(flags: Mapping[str, Any], specs: Mapping[str, FlagSpec]) -> dict[str, Any]:
    """Returns the default of each flag that has another value. The default of a required flag is None.

    The history stores these, so that a reader can see what was chosen without loading the workload.
    """
    shown = plain(redact({name: None if s.default is REQUIRED else s.default for name, s in specs.items()}, specs))
    return {name: shown[name] for name in flags if name in shown and flags[name] != shown[name]}


def begin_launch(
    model_dir: AnyPath, flag_set: FlagSet | None, start: Start, checkpoint_dir: AnyPath | None = None
) -> int:
    """Appends a launch's start to the history, and returns the launch's number.

    Before that, it records launch 0 for a run that has no history, or the end of an earlier launch that was killed.
    """
    earlier = launches_in(model_dir, flag_set, checkpoint_dir)
    if earlier and not history.read(model_dir):
        hparams.keep_original(model_dir)
        for event in filter(None, (earlier[0].start, earlier[0].end)):
            history.append(model_dir, 0, event)
    elif earlier and not earlier[-1].end:
        ended = "killed" if earlier[-1].records_its_end else "not recorded"
        last_step = max(earlier[-1].first_step, start.first_step)
        history.append(model_dir, earlier[-1].number, End(ended=ended, last_step=last_step))
    number = earlier[-1].number + 1 if earlier else 1
    history.append(model_dir, number, start)
    return number
