"""Locates the splits in a data folder. It opens no file and needs no NumPy, so a wrong path is reported at once."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from estimator_harness import AnyPath, UsageError

SPLIT_FOLDERS = {"train": ("train",), "validation": ("validation", "val")}


@dataclass(frozen=True)
class Layout:
    """The shards and the image folders that a data folder has for each split."""

    data_dir: AnyPath
    splits: Collection[str]
    """The splits to read. The other splits may still be used to find the classes."""
    shards: Mapping[str, list[AnyPath]]
    folders: Mapping[str, AnyPath]
    uses_shards: bool


def find_layout(
    data_dir: AnyPath,
    splits: Collection[str],
    *,
    patterns: Mapping[str, str],
    pattern_flags: Mapping[str, str] | None = None,
    only_shards: bool = False,
) -> Layout:
    """Returns the layout of a data folder, or raises `UsageError` if one of `splits` is missing.

    Shards take precedence over image folders.
    """
    if not data_dir.is_dir():
        fix = "Unpack it, and name the folder." if data_dir.exists() else "Check the path."
        raise UsageError(f"--data_dir={data_dir} is not a folder. {fix}")
    shards = {split: find_shards(data_dir, pattern) for split, pattern in patterns.items()}
    folders = {split: folder for split in patterns if (folder := split_folder(data_dir, split))}
    uses_shards = only_shards or all(shards[split] for split in splits) or not folders
    for split in splits:
        if not (shards[split] if uses_shards else split in folders):
            names = " or ".join(f"{name}/" for name in SPLIT_FOLDERS[split])
            pattern = f"--{pattern_flags[split]}={patterns[split]}" if pattern_flags else patterns[split]
            raise UsageError(
                f"--data_dir={data_dir} has no {split} data: it needs a folder {names} of class folders, "
                f"or shards that match {pattern}."
            )
    return Layout(data_dir, splits, shards, folders, uses_shards)


def split_folder(data_dir: AnyPath, split: str) -> AnyPath | None:
    return next((data_dir / name for name in SPLIT_FOLDERS[split] if (data_dir / name).is_dir()), None)


def find_shards(data_dir: AnyPath, pattern: str) -> list[AnyPath]:
    if not isinstance(data_dir, Path):
        return [path for path in data_dir.glob(pattern) if not path.name.startswith(".") and not path.is_dir()]
    matches = (data_dir / name for name in sorted(glob.glob(pattern, root_dir=data_dir)))  # noqa: PTH207 - skips hidden
    return [path for path in matches if not path.is_dir()]
