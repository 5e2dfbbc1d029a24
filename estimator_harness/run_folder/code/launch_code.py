"""Compares a launch's code with that of its checkpoint, stores it, and records later imports until the launch ends."""

import contextlib
import functools
import hashlib
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from estimator_harness.base.console import warn
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import history
from estimator_harness.run_folder.code import code_changes, imports, recorded_code
from estimator_harness.run_folder.code.code_copies import CodeCopies
from estimator_harness.run_folder.code.functions import function_behind
from estimator_harness.run_folder.code.imports import Imported
from estimator_harness.run_folder.code.notebooks import source_without_a_file
from estimator_harness.run_folder.code.package_digests import package_digests
from estimator_harness.run_folder.code.recorded_code import CodeChange, SourceFile
from estimator_harness.run_folder.code.source_tree import SourceTree
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.history_events import CodeImported
from estimator_harness.run_folder.provenance.repositories import describe_repositories

NOTEBOOK = "__notebook__.py"
"""The name of the file that stands for the code of a notebook or a prompt."""


class LaunchCode:
    """The source code of one launch, as read when this object is created. Nothing is written before `store`.

    `record` is the launch that made the checkpoint. `entry` is the workload's file, if the user has named one.
    `functions` are the workload's other callables, which matter where they have no file.
    """

    def __init__(
        self,
        model_dir: AnyPath,
        record: Launch | None,
        *,
        entry: str | None = None,
        model_fn: Any = None,
        functions: Iterable[Any] = (),
    ) -> None:
        self._model_dir = model_dir
        self._record = record
        self._model_fn = function_behind(model_fn)
        main = getattr(sys.modules["__main__"], "__file__", None)
        self._model_file = self._model_fn.__code__.co_filename if self._model_fn else main
        self._read_at = time.time()
        self._imported = imports.imported_files()
        candidates = (imports.users_path(file) for file in (entry, main, self._model_file) if file)
        entry_path = next((path for path in candidates if path in self._imported), None)
        self._tree = SourceTree(entry_path)
        self._paths = {name: path for path, name in self._tree.names(self._imported).items()}
        self._entry = next((name for name, path in self._paths.items() if path == entry_path), None)
        self._sources = {name: self._imported[path] for name, path in self._paths.items()}
        if notebook := source_without_a_file([model_fn, *functions]).encode():
            self._sources[NOTEBOOK] = Imported(hashlib.sha256(notebook).hexdigest(), notebook)
        self._files = {name: self._unstored(name) for name in self._sources}
        self._packages = package_digests(*self._installed_package())
        launches = history.read(model_dir)
        self._copies = CodeCopies(model_dir, launches)
        self._lock = threading.RLock()

        known = recorded_code.files_known_to(self._record, launches) if self._record else {}
        entries = (self._record.code.get("entry") if self._record else None, self._entry)
        self._former_names = code_changes.former_names(known, self._files, entries)
        new_names = {old: new for new, old in self._former_names.items()}
        self._known = {new_names.get(name, name): file for name, file in known.items()}

    @functools.cached_property
    def changes(self) -> list[CodeChange]:
        """The differences from the code of `record`. The list is empty if there is no record to compare with."""
        if not self._record:
            return []
        if not recorded_code.has_files(self._record):
            return code_changes.of_workload_file(self._record.code, self._workload_file())
        before, since = self._record.code, self._record.start.code_read_at or 0
        # A new file may be unrelated, unless it was put there since or has taken the place of another import.
        has_dropped_an_import = bool(before["files"].keys() - self._files.keys() - set(self._former_names.values()))
        suspects = [name for name in self._files if has_dropped_an_import or self._written_at(name) > since]
        changes = code_changes.file_changes(self._known, self._files, self._digest_on_disk, suspects)
        changes += [
            CodeChange("package", name, digest, self._packages[name])
            for name, digest in before.get("packages", {}).items()
            if self._packages.get(name, digest) != digest
        ]
        old, new = before.get("model_fn"), self._model_fn_name()
        return changes + [CodeChange("model_fn", "model_fn", old, new)] * bool(old and new and old != new)

    def store(self) -> dict[str, Any]:
        """Stores the files, and returns the keys that describe them in the launch's first line."""
        changes = self.changes
        code = {
            **describe_repositories(self._model_file),
            **self._workload_file(),
            "entry": self._entry,
            "model_fn": self._model_fn_name(),
            "packages": self._packages,
            **self._stored(self._files, changes),
            "former_names": sorted(self._former_names.values()),
        }
        return {"code": code, "code_read_at": self._read_at}

    def follow(self, launch: int) -> None:
        """From now until `imports.unfollow(model_dir)`, records each further file before it runs."""
        imports.follow(self._model_dir, functools.partial(self._catch_up, launch))
        self._catch_up(launch)

    def _catch_up(self, launch: int) -> None:
        """Records the files imported since the last call.

        A failure only causes a warning, because this runs within one of the user's `import` statements.
        """
        with self._lock:
            new = {path: now for path, now in imports.imported_files().items() if now != self._imported.get(path)}
            try:
                # A script may have deleted its folder, or left it to a later launch.
                if new and [each.number for each in history.read(self._model_dir)[-1:]] == [launch]:
                    self._record_later_imports(launch, new)
                self._imported |= new  # After a failure, the next import tries these files again.
            except (OSError, UsageError) as error:
                warn(f"{', '.join(map(str, new))} could not be recorded in {self._model_dir}: {error}")

    def _record_later_imports(self, launch: int, new: Mapping[Path, Imported]) -> None:
        names = self._tree.names(new)
        self._paths |= {name: path for path, name in names.items()}
        self._sources |= {name: new[path] for path, name in names.items()}
        files = {name: self._unstored(name) for name in names.values()}
        changes = [each for each in code_changes.edits(self._known | self._files, files) if each not in self.changes]
        history.append(self._model_dir, launch, CodeImported(**self._stored(files, changes)))
        self._files |= files
        if changes:
            what = recorded_code.summary_of(changes)
            warn(f"The code has changed during this launch ({what}), so its steps are not those of an exact resume.")

    def _stored(self, files: Mapping[str, SourceFile], changes: Iterable[CodeChange]) -> dict[str, Any]:
        # The small files come first, so that the limit leaves out as few as possible.
        by_size = sorted(files, key=lambda name: (len(self._sources[name].content or b""), name))
        stored = {
            name: self._copies.add(files[name], self._sources[name].content, self._paths.get(name)) for name in by_size
        }
        if left_out := [f"{name} ({file.left_out})" for name, file in sorted(stored.items()) if file.left_out]:
            warn(f"The run folder gets only a digest of: {', '.join(left_out)}.")
        return {
            "files": {name: stored[name]._asdict() for name in sorted(stored)},
            "changes": [change._asdict() for change in changes],
        }

    def _unstored(self, name: str) -> SourceFile:
        source, path = self._sources[name], self._paths.get(name)
        return SourceFile(source.sha256, self._tree.place_of(path) if path else name, left_out=source.left_out)

    def _digest_on_disk(self, name: str, file: SourceFile) -> str | None:
        found = imports.read_source(self._tree.locate(name, file.place))
        return found.sha256 if found else None

    def _written_at(self, name: str) -> float:
        with contextlib.suppress(KeyError, OSError):
            status = self._paths[name].stat()
            return max(status.st_mtime, status.st_ctime)  # Moving a file changes only the second.
        return self._read_at  # Code without a file may have been written at any time.

    def _model_fn_name(self) -> str | None:
        return self._model_fn.__qualname__ if self._model_fn else None

    def _installed_package(self) -> list[str]:
        """Returns the package of the `model_fn` if it is installed, since its files are then not stored."""
        is_installed = self._model_fn and self._model_file and not imports.users_path(self._model_file)
        return [str(self._model_fn.__module__).partition(".")[0]] if self._model_fn and is_installed else []

    def _workload_file(self) -> dict[str, Any]:
        path = Path(self._model_file or "")
        source = self._imported.get(imports.users_path(str(path)) or path) or imports.read_source(path)
        return {"workload_file": {"name": path.name, "sha256": source.sha256}} if source else {}
