"""Image folders: `train/<class>/*`, and `validation/` or `val/` likewise."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from estimator_harness import UsageError, warn
from resnet_like.data import pictures
from resnet_like.data.images import LabelledImages
from resnet_like.data.index_cache import BadFiles, Index, cached, index_all

_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def class_names(folder: Path) -> list[str]:
    """In sorted order, which is the order of the labels."""
    entries = _visible(str(folder))
    if loose := next((entry for entry in entries if not entry.is_dir() and _is_image(entry.name)), None):
        raise UsageError(f"{loose.path} belongs to no class. Move it to {folder}/<class>/.")
    names = [entry.name for entry in entries if entry.is_dir()]
    if not names:
        raise UsageError(f"{folder} has no class folders. Put the images in {folder}/<class>/.")
    return names


def read_split(folder: Path, classes: Sequence[str], first_label: int = 0, *, as_jpeg: bool = False) -> LabelledImages:
    """What is not a plain JPEG is converted as it is read: to PNG, or with `as_jpeg` to JPEG."""
    labels_by_name = {name: label for label, name in enumerate(classes, start=first_label)}
    images_by_label: dict[int, list[str]] = {}
    skipped: list[str] = []
    for name in class_names(folder):
        if name not in labels_by_name:
            raise UsageError(f"{folder / name} is not a class of the training folder. Rename it, or remove it.")
        found = list(_files_below(str(folder / name)))
        skipped += [path for path in found if not _is_image(path)]
        images_by_label[labels_by_name[name]] = [path for path in found if _is_image(path)]
        if not images_by_label[labels_by_name[name]]:
            raise UsageError(f"The class {folder / name} has no images. Add some, or remove the folder.")
    if skipped:
        warn(f"Skipped {len(skipped)} file(s) without an image's extension, such as {skipped[0]}.")

    groups = list(images_by_label.values())
    is_plain = np.concatenate(
        index_all(groups, lambda group: cached(group, lambda: _check(group)), f"classes in {folder}")
    )
    paths = [path for group in groups for path in group]
    convert = pictures.to_jpeg if as_jpeg else pictures.to_png

    def encoded(index: int) -> bytes:
        content = Path(paths[index]).read_bytes()
        return content if is_plain[index] else convert(content)

    labels = np.repeat(np.array(list(images_by_label), np.int64), [len(group) for group in groups])
    return LabelledImages(labels, encoded, describe=paths.__getitem__)


def _check(paths: Sequence[str]) -> Index:
    is_plain, problems = [], []
    for path in paths:
        try:
            is_plain.append(pictures.inspect(Path(path).read_bytes(), obey_orientation=True))
        except (pictures.Unreadable, OSError) as error:
            problems.append(f"{path} cannot be read: {error}")
    if problems:
        raise BadFiles(*problems)
    return np.array(is_plain, np.int64)


def _is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in pictures.EXTENSIONS


def _visible(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name not in _SYSTEM_NAMES]
    except OSError as error:
        raise UsageError(f"{folder} cannot be listed: {error.strerror}. Check its permissions.") from None
    return sorted(shown, key=lambda entry: entry.name)


def _files_below(folder: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
    real = Path(folder).resolve()
    if real in above:
        raise UsageError(f"{folder} links back to a folder that holds it. Remove the link.")
    for entry in _visible(folder):
        yield from _files_below(entry.path, (*above, real)) if entry.is_dir() else [entry.path]
