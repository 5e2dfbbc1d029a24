"""Finds the files of a raw task's cases, in the layouts of the Decathlon and of nnU-Net v1 and v2."""

import collections
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from estimator_harness import AnyPath, UsageError, as_path, children
from unet3d.volumes import nifti
from unet3d.volumes.problems import first_few

CHANNEL_SUFFIX = re.compile(r"_\d{4}$")
"""Matches the channel number at the end of a name. nnU-Net stores channel 1 of case `a` as `a_0001.nii.gz`."""


@dataclass(frozen=True)
class RawCase:
    """The files of one case of a raw task."""

    name: str
    images: Sequence[AnyPath]
    """The image files: one with all channels, or one for each channel."""
    label: AnyPath | None = None

    @property
    def files(self) -> list[AnyPath]:
        return [*self.images, *filter(None, [self.label])]

    def without_label(self) -> "RawCase":
        return RawCase(self.name, self.images)


def find_cases(path: AnyPath, content: Mapping[str, Any], channels: int) -> tuple[list[RawCase], list[RawCase]]:
    """Returns the training and the test cases of the `dataset.json` at `path`."""
    folder = path.parent
    if "training" in content or "channel_names" not in content:
        training, test = _listed(path, content, channels)
    else:
        if (ending := content.get("file_ending", ".nii.gz")) not in (".nii.gz", ".nii"):
            raise UsageError(
                f'{path}: "file_ending" is {ending}, and only NIfTI is read. Convert the files to .nii.gz.'
            )
        training = (
            _by_name(path, content["dataset"]) if "dataset" in content else _in_training_folders(folder, channels)
        )
        tests = folder / "imagesTs"
        test = [RawCase(name, channel_files(tests, name, channels)) for name in _names_in(tests, by_channel=True)]
    return _sorted_cases(path, training), _sorted_cases(path, test)


def channel_files(folder: AnyPath, name: str, channels: int) -> list[AnyPath]:
    """Returns the path of each channel of a case, whether or not the file exists."""
    *paths, further = (nifti.nifti_named(folder, f"{name}_{number:04}") for number in range(channels + 1))
    if further.is_file():
        raise UsageError(f"{further} is channel {channels}, and there are only {channels}, counted from 0. Remove it.")
    return paths


def _listed(path: AnyPath, content: Mapping[str, Any], channels: int) -> tuple[list[RawCase], list[RawCase]]:
    """Returns the cases that `"training"` and `"test"` list, as in the Decathlon and nnU-Net v1."""
    training, test = content.get("training"), content.get("test") or []
    if not (isinstance(training, list) and training and all(_has_paths(entry, "image", "label") for entry in training)):
        raise UsageError(f'{path}: "training" must list the cases, each as {{"image": PATH, "label": PATH}}.')
    test = [{"image": entry} if isinstance(entry, str) else entry for entry in test] if isinstance(test, list) else [0]
    if not all(_has_paths(entry, "image") for entry in test):
        raise UsageError(f'{path}: "test" must list the paths of images.')

    def case_of(entry: Mapping[str, str], label: AnyPath | None = None) -> RawCase:
        image = _find(path.parent, entry["image"])
        name = nifti.case_name(image)
        # nnU-Net v1 lists a.nii.gz, and stores a_0000.nii.gz.
        is_by_channel = not image.is_file() and nifti.nifti_named(image.parent, f"{name}_0000").is_file()
        return RawCase(name, channel_files(image.parent, name, channels) if is_by_channel else [image], label)

    return [case_of(entry, _find(path.parent, entry["label"])) for entry in training], list(map(case_of, test))


def _by_name(path: AnyPath, entries: object) -> list[RawCase]:
    """Returns the cases that `"dataset"` lists, as nnU-Net v2 allows."""
    if not (isinstance(entries, dict) and entries and all(map(_has_images_and_label, entries.values()))):
        raise UsageError(f'{path}: "dataset" must give each case as "NAME": {{"images": [PATH, ...], "label": PATH}}.')
    if odd := [name for name in entries if "/" in name or not name]:
        raise UsageError(f'{path}: the case name "{odd[0]}" cannot be part of a file\'s name. Rename the case.')
    return [
        RawCase(name, [_find(path.parent, image) for image in entry["images"]], _find(path.parent, entry["label"]))
        for name, entry in entries.items()
    ]


def _in_training_folders(folder: AnyPath, channels: int) -> list[RawCase]:
    """Returns the cases in `imagesTr` and `labelsTr`.

    A case that lacks a file is included, so that it is reported later.
    """
    images, labels = folder / "imagesTr", folder / "labelsTr"
    if not (names := {*_names_in(images, by_channel=True), *_names_in(labels, by_channel=False)}):
        raise UsageError(f"{images} holds no NIfTI files. Put each case's images there, as NAME_0000.nii.gz and so on.")
    return [RawCase(name, channel_files(images, name, channels), nifti.nifti_named(labels, name)) for name in names]


def _names_in(folder: AnyPath, *, by_channel: bool) -> set[str]:
    names = [nifti.case_name(path) for path in children(folder) if nifti.is_nifti(path.name)]
    if twice := _repeated(names):
        raise UsageError(f"{folder} holds {first_few(twice)} both as .nii and as .nii.gz. Remove one of the two.")
    if by_channel and (odd := [name for name in names if not CHANNEL_SUFFIX.search(name)]):
        raise UsageError(
            f"In {folder}, the name of {first_few(odd)} has no channel number. End it with _0000 for channel 0."
        )
    return {CHANNEL_SUFFIX.sub("", name) if by_channel else name for name in names}


def _sorted_cases(path: AnyPath, cases: Sequence[RawCase]) -> list[RawCase]:
    cases = [case for case in cases if not case.name.startswith("._")]
    if twice := _repeated(case.name for case in cases):
        raise UsageError(f"{path} lists more than one image named {', '.join(twice)}. List each once, or rename one.")
    # The prepared files sort in this order, so a fold has the same cases in raw and in prepared data.
    return sorted(cases, key=lambda case: f"{case.name}_x.npy")


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in collections.Counter(names).items() if count > 1]


def _has_paths(entry: object, *keys: str) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(key), str) and entry[key].strip() for key in keys)


def _has_images_and_label(entry: Any) -> bool:
    images = entry.get("images") if _has_paths(entry, "label") else None
    return isinstance(images, list) and bool(images) and all(isinstance(image, str) for image in images)


def _find(folder: AnyPath, listed: str) -> AnyPath:
    """Returns the path of a listed file, trying both `.nii.gz` and `.nii`."""
    way = posixpath.normpath(listed.strip().replace("\\", "/"))
    path = as_path(way) if way.startswith("/") else folder / way
    other_form = nifti.nifti_named(path.parent, nifti.case_name(path))
    return other_form if not path.is_file() and other_form.is_file() else path
