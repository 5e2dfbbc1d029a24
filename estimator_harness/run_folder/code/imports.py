"""Notes each of the user's source files at the moment when Python runs it, since it may be edited afterwards."""

import contextlib
import gc
import hashlib
import importlib.machinery
import os
import re
import sys
import sysconfig
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any, NamedTuple

from estimator_harness.run_folder.code.code_store import MAX_FILE_BYTES
from estimator_harness.run_folder.code.package_digests import OWN_FOLDERS
from estimator_harness.tf1.module_origins import ModuleOrigin, module_origin

# AutoGraph and Jupyter compile code under temporary file names.
_GENERATED = re.compile(r"/__autograph_generated_file[^/]*$|/ipykernel_\d+/\d+\.py$|/bin/estimator-harness$")
_PYTHON_FOLDERS = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "scripts"))
_NOT_THE_USERS = tuple(f"{folder}/" for folder in (*OWN_FOLDERS, *_PYTHON_FOLDERS))
_INSTALLED = re.compile(r"/(site|dist)-packages/")
_COMPILED = (".pyc", ".so")


class Imported(NamedTuple):
    """One version of a file that this process has run."""

    sha256: str | None
    """The digest, or None if the file no longer holds what was imported."""
    content: bytes | None = None
    left_out: str | None = None
    """The reason why there is no content."""


_imported: dict[Path, Imported] = {}
_seen_names: set[str] = set()
_listeners: dict[object, tuple[int, Callable[[], None]]] = {}


def imported_files() -> dict[Path, Imported]:
    """Returns the files from outside installed packages that this process has run, in the order of their import."""
    _note_unseen(_loaded_modules())
    return dict(_imported)


def module_names() -> dict[Path, str]:
    """Returns the name under which each of the user's modules was imported."""
    names = ((file, getattr(namespace.get("__spec__"), "name", None)) for file, namespace in _loaded_modules())
    return {path: name for file, name in names if name and (path := users_path(file))}


def users_path(file: str) -> Path | None:
    """Returns the absolute path of a file, unless it belongs to Python, an installed package or the harness."""
    if _INSTALLED.search(file) or file.startswith(("<", *_NOT_THE_USERS)) or _GENERATED.search(file):
        return None
    # The file itself may be a link, and is imported under the link's name.
    path = Path(file).parent.resolve() / Path(file).name
    is_users = not str(path).startswith(_NOT_THE_USERS) and module_origin("", file) is ModuleOrigin.USER
    return path if is_users else None


def read_source(path: Path) -> Imported | None:
    """Returns the file's present digest and content, or None if it cannot be read."""
    try:
        with _opened(path) as file:
            digest = hashlib.sha256(content := file.read(MAX_FILE_BYTES + 1))
            while block := file.read(2**20):
                digest.update(block)
    except (OSError, KeyError, zipfile.BadZipFile):
        return None
    if path.name.endswith(_COMPILED):
        return Imported(digest.hexdigest(), left_out="it is compiled code")
    if len(content) > MAX_FILE_BYTES:
        return Imported(digest.hexdigest(), left_out="it is over the size limit for one file")
    return Imported(digest.hexdigest(), content)


def follow(key: object, listener: Callable[[], None]) -> None:
    """Calls `listener` whenever this process is about to run another of the user's files, until `unfollow(key)`."""
    _listeners[key] = os.getpid(), listener


def unfollow(key: object) -> None:
    _listeners.pop(key, None)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Notes a user's file that is about to run.

    Python raises the `exec` event for an import, and also for a file that `runpy` or `importlib` loads by its path.
    """
    if event != "exec" or not (file := getattr(arguments[0], "co_filename", "")).endswith(".py"):
        return
    if (path := users_path(file)) and (found := read_source(path)) and found != _imported.get(path):
        _imported[path] = found
        for pid, listener in list(_listeners.values()):
            if pid == os.getpid():  # A forked worker must not write to the run folder.
                listener()


def _note_unseen(modules: Iterable[tuple[str, dict[str, Any]]]) -> None:
    """Notes the files that raised no audit event: compiled ones, and those imported before the harness."""
    for file, namespace in modules:
        if file not in _seen_names:
            _seen_names.add(file)
            is_code = file.endswith((".py", *_COMPILED)) or namespace.get("__name__") == "__main__"
            if is_code and (path := users_path(file)) and path not in _imported and (found := read_source(path)):
                _imported[path] = _unless_edited(found, file, namespace)


def _loaded_modules() -> Iterator[tuple[str, dict[str, Any]]]:
    return _files_behind(list(sys.modules.values()))


def _files_behind(objects: Iterable[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the file and the namespace of each module, each function's module, and each result of `runpy`."""
    for each in objects:
        if issubclass(kind := type(each), ModuleType):
            namespace = object.__getattribute__(each, "__dict__")  # A lazy module would load at any other access.
        elif kind is FunctionType:
            namespace = each.__globals__
        elif kind is dict and "__spec__" in each:
            namespace = each
        else:
            continue
        if isinstance(file := namespace.get("__file__"), str):
            yield file, namespace


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """Opens a regular file, which may lie within a zip archive."""
    holder = next((each for each in (path, *path.parents) if each.is_file()), None)
    if holder is None:
        raise FileNotFoundError(path)
    if holder == path:
        with path.open("rb") as file:
            yield file
    else:
        with zipfile.ZipFile(holder) as archive, archive.open(str(path.relative_to(holder))) as member:
            yield member


def _unless_edited(found: Imported, file: str, namespace: dict[str, Any]) -> Imported:
    """Returns `found`, or an unknown version if the module's loaded functions differ from those in its file."""
    if found.content is None or type(namespace.get("__loader__")) is not importlib.machinery.SourceFileLoader:
        return found
    functions = (value for value in list(namespace.values()) if type(value) is FunctionType)
    running = {function.__code__ for function in functions if function.__code__.co_filename == file}
    try:
        is_same = not running or running <= set(nested_code(compile(found.content, file, "exec", dont_inherit=True)))
    except (SyntaxError, ValueError):
        is_same = False
    return found if is_same else Imported(None, left_out="it was edited after its import, before the harness saw it")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yields the code object and all that are defined within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


# Watching begins when the harness is imported, because a notebook may import and edit its code long before it trains.
sys.addaudithook(_on_audit_event)
# A program or a notebook may have loaded files by path already, which sys.modules does not list.
if imported_files() or not hasattr(sys.modules["__main__"], "__file__"):
    _note_unseen(_files_behind(gc.get_objects()))
