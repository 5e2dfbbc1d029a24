"""Records the absl flags of a script that asks for it by calling `dump_hparam`."""

import atexit
import contextlib
import os
from collections.abc import Callable

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.distributed.launchers import find_launcher
from estimator_harness.modes.script.record import start_event, watching
from estimator_harness.modes.script.record.values.changes import Places, sources_of, value_changes
from estimator_harness.modes.script.record.values.in_force import FLAGS, absl_values
from estimator_harness.run_folder import checkpoints, history, hparams, lock, records
from estimator_harness.run_folder.code import recorded_code
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history_events import End
from estimator_harness.run_folder.storage import files

_WHY_WEIGHTS_ONLY = "the script's own loop restores the variables, and starts its input again"
_open_launches: dict[AnyPath, int] = {}
_put_off: dict[AnyPath, Callable[[], None]] = {}
_taken_over: set[AnyPath] = set()
_asked_for: set[AnyPath] = set()


def record_script(model_dir: AnyPath) -> None:
    """Records the script's flags and code as a new launch, unless this process has an open one with the same flags.

    Under `run`, the script's Estimator records the launch. If no Estimator uses the folder, that happens at exit.
    """
    folder, values = model_dir.resolve(), absl_values()  # The script may change its current folder later.
    own = values.sources.get(FLAGS, {})
    _asked_for.add(folder)
    if folder in _taken_over:
        return
    if start_event.is_open(folder, _open_launches.get(folder)):
        if history.read(folder)[-1].flags == own:
            return
        start_event.write_end(folder, _open_launches[folder], End(ended="finished"))

    newest = checkpoints.newest(folder)
    record = history.launch_that_saved(records.launches_in(folder, None), newest.step) if newest else None
    places = Places.of(record, folder) if record else None
    changes = (
        value_changes(sources_of(record), values.sources, places, has_all_sources=False) if record and places else []
    )
    code = LaunchCode(folder, record)
    start = start_event.start_of(
        folder,
        values,
        runner=(),
        guarantee="weights only" if newest else None,
        guarantee_reason=_WHY_WEIGHTS_ONLY if newest else None,
        changes=[change._asdict() for change in changes],
    )

    def write() -> None:
        for change in changes:
            warn(f"Changed from step {start.first_step} on: {change}")
        if code.changes:
            what = recorded_code.summary_of(code.changes)
            warn(f"The script's code has changed since step {start.first_step} was made: {what}.")
        _open_launches[folder] = start_event.write_start(folder, start, code, replaces_any_hparams=True)

    if not watching.is_watching():
        write()
    elif not ((launcher := find_launcher()) and launcher.rank):
        if not (folder / hparams.FILE_NAME).exists():
            files.make_folder(folder)
            hparams.write(folder, own)
        _put_off[folder] = write
        atexit.register(_write_at_exit, folder, start.first_step, os.getpid())


def take_over(folder: AnyPath) -> None:
    """Leaves the record of this process's launch in the folder to the caller."""
    _taken_over.add(folder)
    _put_off.pop(folder, None)


def has_asked_for_hparams(folder: AnyPath) -> bool:
    return folder in _asked_for


def remove_early_hparams(folder: AnyPath, step: int) -> None:
    """Deletes the `hparams.json` of a run without a history or a step, which would pass for another trainer's."""
    if folder in _asked_for and not step and not history.read(folder):
        (folder / hparams.FILE_NAME).unlink(missing_ok=True)


def _write_at_exit(folder: AnyPath, step: int, pid: int) -> None:
    if pid == os.getpid() and (write := _put_off.pop(folder, None)) and not lock.is_held(folder):
        with contextlib.suppress(OSError, UsageError):
            remove_early_hparams(folder, step)
            write()
