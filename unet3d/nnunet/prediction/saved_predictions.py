"""Writes the probabilities that `--save_preds` asks for, with a record of the input that each file was made from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimator_harness import AnyPath, UsageError, as_path, check_output_folder, write_output
from unet3d.nnunet.locations import SOURCES_FILE
from unet3d.nnunet.original.file_names import output_name
from unet3d.volumes.cases import write_array
from unet3d.volumes.geometry import Array
from unet3d.volumes.options import MAX_LABEL_VALUE
from unet3d.volumes.tasks.decathlon import read_json_object


@dataclass(frozen=True)
class SavedPredictions:
    """The folder to which a launch saves its predictions."""

    folder: AnyPath
    sources: Mapping[str, str]
    """The digest of each case's input, by the case's name."""
    label_values: tuple[int, ...]

    @classmethod
    def chosen(cls, flags: Mapping[str, Any], sources: Mapping[str, str]) -> "SavedPredictions":
        """Chooses `--output_dir`, or else a folder in the run where no prediction of other data would be replaced."""
        if flags["output_dir"]:
            folder = as_path(flags["output_dir"])
            check_output_folder(folder, "--output_dir")
            if foreign := _existing(folder, sources).keys() - _record(folder)["sources"].keys():
                raise UsageError(
                    f"{folder / f'{min(foreign)}.npy'} is not known as an earlier prediction, and would be replaced. "
                    "Use another --output_dir."
                )
        else:
            name = output_name("preds", flags, f"_fold_{flags['fold']}") + "_tta" * flags["tta"]
            folder = as_path(flags["model_dir"]) / name
            if _existing(folder, sources).items() - _record(folder)["sources"].items():
                digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()
                folder = folder.parent / f"{name}_{digest[:12]}"
        return cls(folder, sources, flags["label_values"])

    def begin(self) -> None:
        """Writes the record of the inputs. Call this before `save`, so that a killed launch can be repeated."""
        record = {"label_values": self.label_values, "sources": {**_record(self.folder)["sources"], **self.sources}}
        write_output(self.folder / SOURCES_FILE, json.dumps(record, indent=1).encode())

    def save(self, name: str, probabilities: Array) -> AnyPath:
        write_array(path := self.folder / f"{name}.npy", np.moveaxis(probabilities, -1, 0))
        return path


def label_values_in(folder: AnyPath) -> list[int]:
    """Returns the label value of each class in a folder's predictions, or an empty list if none are recorded."""
    return list(_record(folder)["label_values"])


def _existing(folder: AnyPath, sources: Mapping[str, str]) -> dict[str, str]:
    return {name: digest for name, digest in sources.items() if (folder / f"{name}.npy").exists()}


def _record(folder: AnyPath) -> Mapping[str, Any]:
    if not (path := folder / SOURCES_FILE).is_file():
        return {"label_values": [], "sources": {}}
    match record := read_json_object(path):
        case {"label_values": list(values), "sources": dict(sources)} if all(
            isinstance(value, int) and 0 <= value <= MAX_LABEL_VALUE for value in values
        ) and all(isinstance(digest, str) for digest in sources.values()):
            return record
    raise UsageError(f"{path} is not a valid record of saved predictions. Move it away.")
