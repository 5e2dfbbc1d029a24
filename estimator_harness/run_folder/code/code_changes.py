"""Compares a launch's source files with those that were recorded for the checkpoint from which it resumes."""

from collections.abc import Callable, Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

from estimator_harness.run_folder.code.recorded_code import CodeChange, SourceFile

Files = Mapping[str, SourceFile]


def former_names(before: Files, now: Files, entries: tuple[str | None, str | None]) -> dict[str, str]:
    """Returns the recorded name of each file that has been renamed, by the file's new name.

    A new file and a recorded file that is no longer imported count as the same if they have the same path, are both the
    entry file, or would be imported under the same name.
    """
    old_entry, new_entry = entries
    tests: list[Callable[[str, str], bool]] = [
        lambda old, new: before[old].place == now[new].place,
        lambda old, new: (old, new) == (old_entry, new_entry),
        lambda old, new: _module_name(old) == _module_name(new) and before[old].sha256 == now[new].sha256,
        lambda old, new: _module_name(old) == _module_name(new),
    ]
    pairs: dict[str, str] = {}
    for test in tests:
        for new in sorted(now.keys() - before.keys() - pairs.keys()):
            free = sorted(before.keys() - now.keys() - set(pairs.values()))
            if old := next((old for old in free if test(old, new)), None):
                pairs[new] = old
    return pairs


def edits(before: Files, now: Files) -> list[CodeChange]:
    """Returns the edits to files that are in both mappings. A file whose content is unknown counts as edited."""
    return [
        CodeChange("edited", name, before[name].sha256, file.sha256)
        for name, file in now.items()
        if name in before and (file.sha256 is None or file.sha256 != before[name].sha256)
    ]


def file_changes(
    before: Files, now: Files, digest_on_disk: Callable[[str, SourceFile], str | None], suspects: Collection[str]
) -> list[CodeChange]:
    """Returns the files that were edited, removed or added between the record and this launch.

    A recorded file that is not imported yet may be imported later, so it is compared with the disk. A newly imported
    file counts as added only if it is among the `suspects`, or if there is another change.
    """
    changes = edits(before, now)
    for name in before.keys() - now.keys():
        if (digest := digest_on_disk(name, before[name])) != before[name].sha256:
            changes.append(CodeChange("edited" if digest else "removed", name, before[name].sha256, digest))
    added = now.keys() - before.keys()
    if changes or not added.isdisjoint(suspects):
        changes += [CodeChange("added", name, None, now[name].sha256) for name in added]
    return sorted(changes, key=lambda change: (change.kind != "edited", change.name))


def of_workload_file(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[CodeChange]:
    """Compares the digest of the `model_fn`'s file, which is the only one that earlier harness versions recorded."""
    old, new = before.get("workload_file"), now.get("workload_file")
    if old and new and old["name"] == new["name"] and old["sha256"] != new["sha256"]:
        return [CodeChange("edited", new["name"], old["sha256"], new["sha256"])]
    return []


def _module_name(name: str) -> str:
    path = PurePosixPath(name)
    return path.parent.name if path.name == "__init__.py" else path.stem
