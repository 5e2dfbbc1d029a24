"""Writes the first and the last line of a script's launch, with its code and its `hparams.json`."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from estimator_harness.base.paths import AnyPath
from estimator_harness.modes.script.record.values.in_force import Values
from estimator_harness.options.secrets import redact_words, without_secrets
from estimator_harness.run_folder import checkpoints, history, history_events, hparams, records
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history_events import End, Start
from estimator_harness.run_folder.provenance.surroundings import surroundings
from estimator_harness.run_folder.storage import files


def start_of(folder: AnyPath, values: Values, runner: Sequence[str], **fields: Any) -> Start:
    """Returns the start event of a launch that begins at the folder's latest checkpoint, without its code."""
    step = latest_step(folder)
    return Start(
        mode=history_events.SCRIPT,
        argv=redact_words(command_line() if runner else sys.argv, values.secret_flags),
        runner=redact_words(runner, {}),
        model_dir=without_secrets(str(folder.resolve())),
        first_step=step or 0,
        resumed=step is not None,
        **values.as_recorded(),
        **surroundings(),
        **fields,
    )


def command_line() -> list[str]:
    """Returns the script and its arguments as they were typed, whatever the script has done to `sys.argv`."""
    words = sys.orig_argv[1:]
    return words if words[:1] == ["-m"] or (words and not words[0].startswith("-")) else list(sys.argv)


def write_start(folder: AnyPath, start: Start, code: LaunchCode, *, replaces_any_hparams: bool) -> int:
    """Stores the code, appends the start event, writes `hparams.json`, and returns the launch's number.

    Without `replaces_any_hparams`, an `hparams.json` that the harness did not write is left as it is.
    """
    may_write = replaces_any_hparams or not _has_foreign_hparams(folder)
    files.make_folder(folder)
    number = records.begin_launch(folder, None, dataclasses.replace(start, **code.store()))
    if may_write:
        hparams.write(folder, start.flags)
    code.follow(number)
    return number


def write_end(folder: AnyPath, number: int, ending: End) -> None:
    """Ends launch `number` at the latest checkpoint, unless it has ended or the script has deleted the history."""
    if is_open(folder, number):
        history.append(folder, number, dataclasses.replace(ending, last_step=latest_step(folder) or 0))


def is_open(folder: AnyPath, number: int | None) -> bool:
    return any(launch.number == number and not launch.end for launch in history.read(folder)[-1:])


def latest_step(folder: AnyPath) -> int | None:
    """Returns the step of the checkpoint that TensorFlow would restore, or None if there is no numbered one.

    That is not the newest if the user has edited the state file in order to go back.
    """
    named, newest = checkpoints.named_in_state(folder) or "", checkpoints.newest(folder)
    basename, _, number = named.rpartition("-")
    if number.isdecimal() and (basename == "model.ckpt" or not newest) and (folder / f"{named}.index").is_file():
        return int(number)
    return newest.step if newest else None


def _has_foreign_hparams(folder: AnyPath) -> bool:
    if not (folder / hparams.FILE_NAME).exists():
        return False
    content = (folder / hparams.FILE_NAME).read_bytes()
    own = (launch for launch in history.read(folder) if launch.mode != history_events.ADOPTED)
    return not any(hparams.as_text(launch.flags).encode() == content for launch in own)
