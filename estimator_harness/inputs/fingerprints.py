"""Tells whether two launches read the same data, wherever it lies."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

from estimator_harness.errors import UsageError
from estimator_harness.inputs.file_cache import cached_for_files
from estimator_harness.inputs.sources import Data, IndexedSource
from estimator_harness.options.settings import Settings
from estimator_harness.paths import AnyPath, as_path, children

_FILES_PER_CACHE_ENTRY = 256


def fingerprints_of(data: Data, settings: Settings) -> dict[str, str]:
    """The workload's own, or else the sources' sizes and the content of `--data_dir`."""
    if data.fingerprints is not None:
        return dict(data.fingerprints)
    sources = {"train": data.train, "validation": data.validation}
    found = {split: f"{s.count} examples" for split, s in sources.items() if isinstance(s, IndexedSource)}
    if settings.data_dir and _holds_only_data(folder := as_path(settings.data_dir), settings):
        try:
            found["files"] = _digest_of_files(folder)
        except OSError as error:
            raise UsageError(f"--data_dir={folder} cannot be read whole: {error}. Check its permissions.") from None
    return found


def _holds_only_data(folder: AnyPath, settings: Settings) -> bool:
    """Logs and checkpoints would make each launch find other data."""
    outputs = (Path.cwd(), *(as_path(path) for path in (settings.model_dir, settings.export_dir) if path))
    inside = f"{str(folder.resolve()).rstrip('/')}/"
    return folder.exists() and not any(f"{path.resolve()}/".startswith(inside) for path in outputs)


def _digest_of_files(folder: AnyPath) -> str:
    found = dict(_files_below(folder, name=""))
    paths = list(map(str, found.values()))
    digest = hashlib.sha256(repr(list(found)).encode())
    for start in range(0, len(paths), _FILES_PER_CACHE_ENTRY):
        group = paths[start : start + _FILES_PER_CACHE_ENTRY]
        digest.update(cached_for_files(group, "content 1", functools.partial(_digests, group)))
    return f"{len(paths)} files, sha256 {digest.hexdigest()}"


def _files_below(path: AnyPath, name: str, above: tuple[AnyPath, ...] = ()) -> Iterator[tuple[str, AnyPath]]:
    if path.is_file():
        yield name, path
    elif path.is_dir() and path.resolve() not in above:
        for child in children(path):
            if not child.name.startswith((".", "__")):
                yield from _files_below(child, f"{name}/{child.name}", (*above, path.resolve()))


def _digests(paths: list[str]) -> bytes:
    digests = []
    for path in paths:
        digest = hashlib.sha256()
        with as_path(path).open("rb") as file:
            while block := file.read(2**22):
                digest.update(block)
        digests.append(digest.digest())
    return b"".join(digests)
