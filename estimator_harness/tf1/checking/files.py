"""Finds and parses Python files, however they were saved."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from estimator_harness.tf1.checking.findings import Finding, Problem
from estimator_harness.tf1.python_2 import python_2_message

_NOT_SOURCE = {"__pycache__", "site-packages", "dist-packages", "node_modules"}
_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_MODULE_SUFFIXES = (".py", ".pyx", ".so")


def python_files(top: Path) -> list[Path]:
    # `os.path.isfile` passes over pipes, dangling links and loops alike.
    return [file for file in module_files(top) if file.suffix == ".py" and os.path.isfile(file)]  # noqa: PTH113


def module_files(top: Path) -> Iterator[Path]:
    """Yields the files below a folder that can be imported, or can once they are compiled."""
    for folder, subfolders, names in os.walk(top):
        if Path(folder) != top and _MARKS_OF_AN_ENVIRONMENT.intersection([*subfolders, *names]):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if _holds_source(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if is_module_file(name))


def is_module_file(name: str) -> bool:
    return name.endswith(_MODULE_SUFFIXES) and not name.startswith(".")


def _holds_source(folder: Path) -> bool:
    is_built = folder.parent.name == "build" and folder.name.startswith(("lib", "bdist."))
    return not (folder.name.startswith(".") or folder.name in _NOT_SOURCE or is_built)


def parsed(file: Path) -> ast.Module | Finding:
    line = 1
    try:
        return ast.parse(file.read_bytes())
    except OSError as error:
        message = f"This file cannot be read: {error.strerror}."
    except SyntaxError as error:
        line = max(line, error.lineno or line)
        message = python_2_message(error) or _not_python(error.msg)
    except ValueError as error:  # Before Python 3.11.4, that is the error for null bytes.
        message = _not_python(str(error))
    except (RecursionError, MemoryError):
        message = _not_python("it is nested too deeply")
    return Finding(file, line, Problem(message, SyntaxError))


def _not_python(reason: str) -> str:
    return f"Python cannot read this file: {reason.rstrip('.')}."
