"""Checks scripts and folders for code that will not work under `run --tf1`."""

import contextlib
import os
import stat
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_harness.base.errors import UsageError
from estimator_harness.tf1.checking.files import python_files
from estimator_harness.tf1.checking.findings import Results
from estimator_harness.tf1.checking.locating import clear_listing_caches
from estimator_harness.tf1.checking.program import Program
from estimator_harness.tf1.checking.search_path import SearchPath
from estimator_harness.tf1.checking.statements import read_module

_DEPTH = 10_000  # Each import within an import takes a dozen of our frames.


def check(paths: Sequence[str]) -> Results:
    """Reads each script with the modules that it imports, and every file in each folder."""
    scripts = {_absolute(path): _scripts_in(path) for path in paths}
    python_path = [_absolute(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    own_folders = [folder for folder in python_path if not any(folder.glob("*.dist-info"))]
    results = Results()
    clear_listing_caches()
    with _ready_to_read(out_of_reach={Path.cwd(), *own_folders}):
        for path, files in scripts.items():
            _check_one(files, own_folders, path if path.is_dir() else None, results)
    return results


def _check_one(scripts: list[Path], python_path: list[Path], repository: Path | None, results: Results) -> None:
    program = Program(read_module, has_one_script=not repository)
    for script in scripts:
        program.start_from(script, SearchPath(script, python_path, repository))
        results.off_the_path += program.search_path.off_the_path
    assigned = tuple(f"{name}." for name in program.assigned)
    results.findings += (each for each in program.findings if not f"{each.problem.name}.".startswith(assigned))
    results.files.update(module.file for module in program.modules.values() if module.file)


def _scripts_in(name: str) -> list[Path]:
    path = _absolute(name)
    try:
        mode = os.stat(name).st_mode  # noqa: PTH116 (A `Path` would take an empty word for the current folder.)
        if stat.S_ISDIR(mode):
            os.scandir(name).close()
    except FileNotFoundError:
        raise UsageError(f"There is no file or folder {name}. Check the path.") from None
    except OSError as error:
        raise UsageError(f"{name} cannot be read: {error.strerror}.") from None
    is_a_script = stat.S_ISREG(mode) and path.suffix in (".py", "")
    if not (scripts := [path] if is_a_script else python_files(path)):
        problem = "holds no Python file" if stat.S_ISDIR(mode) else "is not a Python file"
        raise UsageError(f"{name} {problem}. Name a script, or a folder with .py files.")
    return scripts


def _absolute(name: str) -> Path:
    return Path(os.path.realpath(name))


@contextlib.contextmanager
def _ready_to_read(out_of_reach: set[Path]) -> Iterator[None]:
    """Raises the recursion limit, silences warnings, and takes the user's folders off `sys.path`.

    Otherwise a library could import the user's `utils.py` or `queue.py` in place of its own.
    """
    path, depth = list(sys.path), sys.getrecursionlimit()
    sys.path[:] = [entry for entry in path if _absolute(entry) not in out_of_reach or _is_of_python(entry)]
    sys.setrecursionlimit(max(depth, _DEPTH))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        sys.path[:] = path
        sys.setrecursionlimit(depth)


def _is_of_python(entry: str) -> bool:
    return entry.startswith((f"{sys.prefix}/lib", f"{sys.base_prefix}/lib"))
