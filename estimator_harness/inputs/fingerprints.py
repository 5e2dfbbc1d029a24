"""Fingerprints a workload's data, so that two launches can be compared even if the data has moved."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

from estimator_harness.api.sources import Data, IndexedSource
from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath, as_path, children
from estimator_harness.options.settings import Settings
from estimator_harness.toolkit.file_cache import cached_for_files

FILES = "files"
_FILES_PER_CACHE_ENTRY = 256


def fingerprints_of(data: Data, settings: Settings) -> dict[str, str]:
    """Returns the workload's own fingerprints, or else the sources' sizes and a digest of `--data_dir`."""
    if data.fingerprints is not None:
        return dict(data.fingerprints)
    sources = {"train": data.train, "validation": data.validation}
    found = {split: f"{s.count} examples" for split, s in sources.items() if isinstance(s, IndexedSource)}
    if settings.data_dir:
        try:
            if files := _data_files(as_path(settings.data_dir), settings):
                found[FILES] = _digest_of_files(files)
        except OSError as error:
            raise UsageError(f"--data_dir={settings.data_dir} cannot be read in full: {error}. Fix that.") from None
    return found


def _data_files(data_dir: AnyPath, settings: Settings) -> dict[str, AnyPath]:
    """Returns the data files by relative name. Folders that hold logs or runs are skipped, since they keep changing."""
    outputs = [Path.cwd(), *(as_path(path).resolve() for path in (settings.model_dir, settings.export_dir) if path)]
    if data_dir.resolve() in outputs:
        return {}
    parts = [data_dir] if data_dir.is_file() else _visible(data_dir)
    unchanging = (part for part in parts if not any(f"{path}/".startswith(f"{part.resolve()}/") for path in outputs))
    return {
        name: path for part in unchanging for name, path in _files_below(part, "" if part is data_dir else part.name)
    }


def _visible(folder: AnyPath) -> list[AnyPath]:
    return [child for child in children(folder) if not child.name.startswith((".", "__"))]


def _digest_of_files(found: dict[str, AnyPath]) -> str:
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
        for child in _visible(path):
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
