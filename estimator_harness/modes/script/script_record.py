"""Writes the history and `hparams.json` for a launch of a user's own script, from the script's absl flags."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from estimator_harness.base.console import warn
from estimator_harness.base.paths import AnyPath
from estimator_harness.base.strict_json import plain
from estimator_harness.modes.script.forgotten_flags import refuse_forgotten_flags
from estimator_harness.options.absl_flags import aliases_of, own_flags
from estimator_harness.options.secrets import has_changed, is_secret, redact, redact_words
from estimator_harness.options.settings import COMMAND_LINE, DEFAULT
from estimator_harness.planning.changes import Change
from estimator_harness.run_folder import checkpoints, history, history_events, hparams, records
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history_events import End, Start
from estimator_harness.run_folder.provenance.surroundings import surroundings
from estimator_harness.run_folder.storage import files

FINISHED = End(ended="finished")
_WHY_WEIGHTS_ONLY = "the script's own loop restores the variables, and starts its input again"
# A script that calls dump_hparam() under `run` makes one launch, not two.
_begun_in_this_process: set[tuple[AnyPath, int]] = set()


def record_script(model_dir: AnyPath, runner: Sequence[str] = (), ending: End | None = None) -> None:
    """Records the script's flags and code as a new launch, unless this process has an open one with the same flags.

    absl flags do not declare what a change on resume means, so every change is treated as tracked.

    Args:
        model_dir: The run folder.
        runner: The `run` command before the script, or empty if the script called the harness itself. A script under
            `run` has not asked for an `hparams.json`, so a file that the harness did not write is left as it is.
        ending: The end event for a launch that this process began with other flags. The default is `FINISHED`.
    """
    defined = dict(sorted(own_flags(flags.FLAGS).items()))
    values = redact(plain({name: _typed(flag, flag.value) for name, flag in defined.items()}))
    defaults = redact(plain({name: flag.default for name, flag in defined.items()}))
    earlier = history.read(model_dir)
    if _is_open_in_this_process(model_dir, earlier):
        if earlier[-1].flags == values:
            return
        end_script(model_dir, ending or FINISHED)
    is_foreign = runner and (model_dir / hparams.FILE_NAME).exists() and not _harness_wrote_hparams(model_dir, earlier)
    newest = checkpoints.newest(model_dir)
    step = newest.step if newest else 0
    record = history.launch_that_saved(records.launches_in(model_dir, None), step) if newest else None
    before = {n: plain(_typed(defined[n], record.flags[n])) for n in values if n in record.flags} if record else {}
    changes = [
        Change(name, "tracked", old, values[name])
        for name, old in redact(before).items()
        if has_changed(old, values[name]) and name != "model_dir"
    ]
    if runner and record:
        refuse_forgotten_flags(changes, record, defined)
    for change in changes:
        warn(f"Changed from step {step} on: {change}")
    code = LaunchCode(model_dir.resolve(), record)  # The script may change its current folder later.
    if code.changes:
        warn(f"The script's code has changed since step {step} was made: {recorded_code.summary_of(code.changes)}.")

    # A value that a later argument overrides is masked like the value in force.
    secret = {
        name: is_secret(long, plain(flag.value) or "text")
        for long, flag in defined.items()
        for name in (long, flag.short_name or long)
    }
    secret |= {alias: secret[long] for alias, long in aliases_of(flags.FLAGS).items() if long in secret}
    start = Start(
        mode=history_events.SCRIPT,
        argv=redact_words(sys.argv, secret),
        runner=redact_words(runner, {}),
        first_step=step,
        resumed=newest is not None,
        guarantee="weights only" if newest else None,
        guarantee_reason=_WHY_WEIGHTS_ONLY if newest else None,
        changes=[change._asdict() for change in changes],
        flags=values,
        origins={name: str(COMMAND_LINE if flag.present else DEFAULT) for name, flag in defined.items()},
        defaults={name: default for name, default in defaults.items() if default != values[name]},
        **surroundings(),
    )
    files.make_folder(model_dir)
    number = records.begin_launch(model_dir, None, dataclasses.replace(start, **code.store()))
    _begun_in_this_process.add((model_dir.resolve(), number))
    if not is_foreign:
        hparams.write(model_dir, values)
    code.follow(number)


def end_script(model_dir: AnyPath, ending: End) -> None:
    """Writes the end event of this process's open launch, unless the script has deleted the history."""
    if _is_open_in_this_process(model_dir, launches := history.read(model_dir)):
        newest = checkpoints.newest(model_dir)
        history.append(
            model_dir, launches[-1].number, dataclasses.replace(ending, last_step=newest.step if newest else 0)
        )


def _is_open_in_this_process(model_dir: AnyPath, launches: Sequence[history.Launch]) -> bool:
    return (
        bool(launches) and (model_dir.resolve(), launches[-1].number) in _begun_in_this_process and not launches[-1].end
    )


def _harness_wrote_hparams(model_dir: AnyPath, launches: Sequence[history.Launch]) -> bool:
    content = (model_dir / hparams.FILE_NAME).read_bytes()
    return any(
        launch.mode != history_events.ADOPTED and hparams.as_text(launch.flags).encode() == content
        for launch in launches
    )


def _typed(flag: flags.Flag[Any], value: Any) -> Any:
    """Returns `value` with a list's items as numbers if the flag's default holds numbers. absl leaves them strings."""
    default = flag.default
    if isinstance(value, list) and isinstance(default, list) and default:
        kinds = {type(item) for item in default}
        if kinds <= {int, float}:
            try:
                numbers = [float(item) for item in value]
            except (TypeError, ValueError):
                return value
            return [int(number) if kinds == {int} and number.is_integer() else number for number in numbers]
    return value
