"""Prepared copies of a raw task's cases. They are named by their content, so runs and folds share them."""

import contextlib
import functools
import hashlib
import os
import secrets
from collections.abc import Callable
from pathlib import Path

import numpy as np

from estimator_harness import Settings, UsageError, as_path, cache_folder, check_all, tell
from unet3d.volumes.cases import Case, open_array
from unet3d.volumes.decathlon import RawCase
from unet3d.volumes.geometry import Array
from unet3d.volumes.nifti import Volume, turned
from unet3d.volumes.survey import Survey, read_case

Preparation = Callable[[Volume, Array], tuple[Array, Array]]


def prepared_cases(settings: Settings, found: Survey, recipe: str, prepare: Preparation) -> list[Case]:
    """`recipe` must change whenever `prepare` does. A copy that is missing or cut short is made again."""
    wanted = settings.orientation or found.orientation
    folder = _folder(settings, found) / hashlib.sha256(f"{recipe} {wanted}".encode()).hexdigest()[:16]

    def paths_of(digest: str) -> list[Path]:
        return [folder / f"{digest[:32]}_{part}.npy" for part in "xy"]

    def open_case(raw: RawCase, digest: str) -> tuple[Array, Array]:
        image_path, label_path = paths_of(digest)
        with contextlib.suppress(OSError, ValueError, EOFError):
            return open_array(image_path), open_array(label_path)
        volume, labels = read_case(found.task, raw)
        assert labels is not None
        image, labels = prepare(volume.turned_to(wanted), turned(labels, volume.orientation, wanted))
        _store(image_path, image)
        _store(label_path, labels)
        return image, labels

    pairs = zip(found.task.training, found.summaries, strict=True)
    cases = [Case(raw.name, each.digest, functools.partial(open_case, raw, each.digest)) for raw, each in pairs]
    missing = [case for case in cases if not all(map(Path.exists, paths_of(case.digest)))]
    if missing and not settings.dry_run:
        tell(f"Preparing {len(missing)} cases in {folder}.")
        check_all(missing, lambda case: case.open() is None, "cases")
    return cases


def _folder(settings: Settings, found: Survey) -> Path:
    folder = as_path(settings.cache_dir) if settings.cache_dir else cache_folder() / "volumes"
    if not isinstance(folder, Path):
        raise UsageError(f"--cache_dir={folder} is a URL. Name a local folder.")
    if settings.cache_dir and f"{folder.resolve()}/".startswith(f"{found.task.folder.resolve()}/"):
        raise UsageError(f"--cache_dir={folder} lies in the raw data, which is never written to. Name another folder.")
    return folder


def _store(path: Path, array: Array) -> None:
    # A name of its own, because the folds of a sweep prepare the same cases at the same time.
    unfinished = path.with_name(f".{secrets.token_hex(8)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            np.save(file, np.ascontiguousarray(array))
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            unfinished.unlink()
        raise UsageError(
            f"The prepared cases cannot be written to {path.parent}: {error.strerror or error}. "
            "Name a folder with room in --cache_dir."
        ) from None
