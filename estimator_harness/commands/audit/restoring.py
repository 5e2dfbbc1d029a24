"""Implements `audit code`, which writes a run's stored source files to a folder."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from estimator_harness.base.console import tell, warn
from estimator_harness.base.errors import UsageError
from estimator_harness.commands.audit.runs import Run
from estimator_harness.commands.audit.tables import printable
from estimator_harness.options.secrets import REDACTED
from estimator_harness.run_folder import history
from estimator_harness.run_folder.code import code_store, recorded_code
from estimator_harness.run_folder.code.recorded_code import SourceFile
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.storage import files

_ROOT_NAME = "project"


def restore_code(run: Run, folder: Path, step: int | None) -> None:
    """Writes the source files that trained `step`, or the newest step if it is None. All checks precede any write."""
    launch = _launch_that_made(run, step)
    known = recorded_code.files_known_to(launch, run.launches)
    if not known:
        raise UsageError(
            f"Launch {launch.number} of {run.folder} imported only installed packages, such as a built-in workload, "
            "so it stored no code. `audit show --json` has their digests."
        )
    targets = _targets(known, folder)
    copies = {name: file.copy for name, file in known.items() if file.copy}
    contents = {name: code_store.read(run.folder, copy) for name, copy in copies.items()}
    try:
        absent = [name for name in contents if _is_absent(targets[name], contents[name], folder)]
        for name in absent:
            files.write_with_mode(targets[name], contents[name], code_store.mode_of(run.folder, copies[name]))
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}. Name another folder.") from None

    entry = f" The entry file is {targets[name]}." if (name := launch.code.get("entry", "")) in contents else ""
    tell(printable(f"Wrote the {len(contents)} file(s) of launch {launch.number} to {folder}.{entry}"))
    if masked := sorted(name for name, file in known.items() if file.is_masked):
        warn(printable(f"Secrets were masked in {', '.join(masked)}. Fill in each {REDACTED} that the code needs."))
    for name in sorted(known.keys() - contents.keys()):
        warn(printable(f"{name} was not stored, because {known[name].left_out}. Its SHA-256 is {known[name].sha256}."))


def _launch_that_made(run: Run, step: int | None) -> Launch:
    if step is None:
        launch: Launch | None = run.current
    elif step == 0:
        launch = history.launch_that_saved(run.launches, 0)
    else:
        launch = next((each.launch for each in run.step_ranges if each.first_step < step <= each.last_step), None)
    if launch is None:
        raise UsageError(f"--step={step}: no launch of {run.folder} made that step. Its newest step is {run.step}.")
    if not recorded_code.has_files(launch):
        raise UsageError(
            f"{run.folder} holds no code for launch {launch.number}, which was made by a version of estimator-harness "
            "that did not store code, or by another trainer. `audit show` names its commit, if it recorded one."
        )
    return launch


def _targets(sources: Mapping[str, SourceFile], folder: Path) -> dict[str, Path]:
    """Returns the path within `folder` for each file.

    If a file lies above the root of the source tree, the root moves down into subfolders, so that all files fit.
    """
    climbs = (len(list(itertools.takewhile("..".__eq__, PurePosixPath(name).parts))) for name in sources)
    root = PurePosixPath(*[_ROOT_NAME] * max(climbs))
    targets: dict[str, Path] = {}
    for name in sources:
        way = PurePosixPath(os.path.normpath(root / name))
        if way.is_absolute() or way.parts[:1] in ((), ("..",)) or "\0" in name or folder / way in targets.values():
            raise UsageError(f"The history names a file {name!r}, which has no place within {folder}. Repair it.")
        targets[name] = folder / way
    return targets


def _is_absent(target: Path, content: bytes, folder: Path) -> bool:
    """Returns whether `target` must still be written. Raises `UsageError` if anything else is in its way."""
    above = [path for path in target.parents if path.is_relative_to(folder)]
    links = (path for path in (target, *above) if path != folder and path.is_symlink())
    others = (path for path in above if path.exists() and not path.is_dir())
    if obstacle := next(itertools.chain(links, others), None):
        raise UsageError(f"{obstacle} is a link or a file where the tree needs its own. Name an empty folder.")
    if target.exists() and not (target.is_file() and target.read_bytes() == content):
        raise UsageError(f"{target} exists with other content, and is not replaced. Name an empty folder.")
    return not target.exists()
