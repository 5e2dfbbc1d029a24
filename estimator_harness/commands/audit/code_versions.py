"""Describes the changes to a run's stored code for `audit`, each with its diff."""

import difflib
import importlib.util
import re
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.commands.audit.runs import Run
from estimator_harness.run_folder.code import code_store, recorded_code
from estimator_harness.run_folder.code.recorded_code import CodeChange, SourceFile
from estimator_harness.run_folder.history import Launch

_ESCAPED = re.compile(r"[^\t\n -~]")


def changes_in(run: Run, launch: Launch) -> list[dict[str, Any]]:
    """Returns how the launch's code differs from that of the launch that made its checkpoint."""
    changes = recorded_code.changes_of(launch)
    return [{"step": launch.first_step, **_described(change, run, run)} for change in changes]


def changes_between(first: Run, second: Run) -> list[dict[str, Any]] | None:
    """Compares the files that made each run's newest step. Returns None if one of the runs has stored no code."""
    if not all(recorded_code.has_files(run.current) for run in (first, second)):
        return None
    before, after = (recorded_code.files_known_to(run.current, run.launches) for run in (first, second))
    entries = [run.current.code.get("entry") for run in (first, second)]
    if entries[0] in before.keys() - after.keys() and entries[1] in after.keys() - before.keys():
        before[entries[1]] = before.pop(entries[0])  # One entry file is often an edited copy of the other.
    return [_described(change, first, second) for change in _differences(before, after)]


def mode_for_diffs(runs: Iterable[Run]) -> int:
    """Returns the widest permissions for a file that holds the diffs of these runs."""
    mode = code_store.READABLE_BY_ALL
    for run in runs:
        changes = (change for launch in run.launches for change in recorded_code.changes_of(launch))
        for digest in (digest for change in changes for digest in (change.before, change.after)):
            if (file := run.code_versions.get(digest)) and file.copy:
                mode &= code_store.mode_of(run.folder, file.copy)
    return mode


def _differences(before: Mapping[str, SourceFile], after: Mapping[str, SourceFile]) -> Iterable[CodeChange]:
    for name in sorted({*before, *after}):
        if name not in before:
            yield CodeChange("added", name, None, after[name].sha256)
        elif name not in after:
            yield CodeChange("removed", name, before[name].sha256, None)
        elif before[name].sha256 != after[name].sha256:
            yield CodeChange("edited", name, before[name].sha256, after[name].sha256)


def _described(change: CodeChange, old_run: Run, new_run: Run) -> dict[str, Any]:
    """Returns a change with its `diff`. That is None if the change is not to a file, or if `no_diff` gives a reason."""
    found = {**change._asdict(), "diff": None, "no_diff": None}
    if not change.is_of_a_file:
        return found
    try:
        old = [] if change.kind == "added" else _lines(old_run, change.before)
        new = [] if change.kind == "removed" else _lines(new_run, change.after)
    except UsageError as error:
        return {**found, "no_diff": str(error)}
    if diff := "\n".join(difflib.unified_diff(old, new, f"a/{change.name}", f"b/{change.name}", lineterm="")):
        return {**found, "diff": _ESCAPED.sub(_escaped, diff)}
    reason = "Only a masked secret or the line ends differ." if change.kind == "edited" else "The file is empty."
    return {**found, "no_diff": reason}


def _lines(run: Run, digest: str | None) -> list[str]:
    if not (file := run.code_versions.get(digest)) or not file.copy:
        raise UsageError("One version is not stored: it was never imported, or only its digest was kept.")
    try:
        text = importlib.util.decode_source(code_store.read(run.folder, file.copy))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"The stored copy is not Python source: {error}.") from None
    return text.removesuffix("\n").split("\n") if text else []


def _escaped(found: re.Match[str]) -> str:
    """Escapes a control character, because a diff is often piped from `--json` to a terminal."""
    return found[0] if found[0].isprintable() else found[0].encode("unicode_escape").decode()
