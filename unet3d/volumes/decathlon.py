"""A task folder of the Medical Segmentation Decathlon, as its `dataset.json` describes it."""

import collections
import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from estimator_harness import AnyPath, UsageError, as_path
from unet3d.volumes import nifti

FILE_NAME = "dataset.json"


@dataclass(frozen=True)
class RawCase:
    image: AnyPath
    label: AnyPath | None = None

    @property
    def name(self) -> str:
        return nifti.case_name(self.image)


@dataclass(frozen=True)
class Task:
    folder: AnyPath
    name: str
    modalities: Sequence[str]
    class_names: tuple[str, ...]
    training: Sequence[RawCase]
    test: Sequence[RawCase]

    @property
    def is_ct(self) -> bool:
        return self.modalities[0] == "CT"


def read_task(folder: AnyPath) -> Task:
    path = folder / FILE_NAME
    content = read_json_object(path)
    modalities = _numbered(content, "modality", path, example='{"0": "MRI"}')
    class_names = _numbered(content, "labels", path, example='{"0": "background", "1": "tumour"}')
    if not 2 <= len(class_names) <= 256:
        raise UsageError(f'{path}: "labels" has {len(class_names)} entries. List the background and 1 to 255 classes.')
    training, test = content.get("training"), content.get("test") or []
    if not (isinstance(training, list) and training and all(_has_paths(entry, "image", "label") for entry in training)):
        raise UsageError(f'{path}: "training" must list the cases, each as {{"image": PATH, "label": PATH}}.')
    test = [{"image": entry} if isinstance(entry, str) else entry for entry in test] if isinstance(test, list) else [0]
    if not all(_has_paths(entry, "image") for entry in test):
        raise UsageError(f'{path}: "test" must list the paths of images.')
    name = str(content.get("name", "")).strip()
    return Task(folder, name, modalities, class_names, _cases(path, training, labelled=True), _cases(path, test))


def read_json_object(path: AnyPath) -> dict[str, Any]:
    """In any encoding that an editor on Windows may have left."""
    try:
        raw = path.read_bytes()
        try:
            content = json.loads(raw)
        except UnicodeDecodeError:
            content = json.loads(raw.decode("cp1252", errors="replace"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {error}. Repair it.") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} does not hold a JSON object. Repair it.")
    return content


def _numbered(content: dict[str, Any], key: str, path: AnyPath, example: str) -> tuple[str, ...]:
    entries = content.get(key)
    if isinstance(entries, dict) and entries:
        by_number = {str(number).strip(): name or "" for number, name in entries.items()}
        names = [by_number.get(str(number)) for number in range(len(entries))]
        if None not in names:
            return tuple(str(name).strip() for name in names)
    found = f"has the keys {', '.join(entries)}" if isinstance(entries, dict) and entries else "is missing or no object"
    raise UsageError(f'{path}: "{key}" {found}. Number its entries from 0 without a gap, as in {example}.')


def _has_paths(entry: object, *keys: str) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(key), str) and entry[key].strip() for key in keys)


def _cases(path: AnyPath, entries: Sequence[dict[str, str]], labelled: bool = False) -> list[RawCase]:
    folder = path.parent
    cases = [RawCase(_find(folder, e["image"]), _find(folder, e["label"]) if labelled else None) for e in entries]
    cases = [case for case in cases if not case.image.name.startswith("._")]
    if twice := [name for name, count in collections.Counter(case.name for case in cases).items() if count > 1]:
        raise UsageError(f"{path} lists more than one image named {', '.join(twice)}. List each once, or rename one.")
    # As the prepared files sort, so that a fold has the same cases in both forms.
    return sorted(cases, key=lambda case: f"{case.name}_x.npy")


def _find(folder: AnyPath, listed: str) -> AnyPath:
    way = posixpath.normpath(listed.strip().replace("\\", "/"))
    path = as_path(way) if way.startswith("/") else folder / way
    other_form = nifti.nifti_named(path.parent, nifti.case_name(path))
    return other_form if not path.is_file() and other_form.is_file() else path
