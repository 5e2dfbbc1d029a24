"""Finds a workload's entry file and functions, and builds its `LaunchCode` from them."""

from estimator_harness.api.workload import Workload
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder.history import Launch

_files: list[tuple[Workload, str | None]] = []


def note_file_of(workload: Workload, file: str | None) -> None:
    """Remembers the file that the user named to get this workload."""
    _files.append((workload, file))


def code_of(workload: Workload, model_dir: AnyPath, record: Launch | None) -> LaunchCode:
    """Returns the code that runs `workload` in this process, compared with that of `record`."""
    entry = next((file for known, file in _files if known is workload), None)
    functions = [value for value in vars(workload).values() if callable(value)] + list(workload.modes.values())
    return LaunchCode(model_dir, record, entry=entry, model_fn=workload.model_fn, functions=functions)
