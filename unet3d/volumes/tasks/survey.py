"""Reads every case of a raw task once, checks it, and remembers what a plan needs to know of it."""

import collections
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import BadFiles, check_all, tell, warn
from unet3d.volumes import alignment, nifti
from unet3d.volumes.cached_results import remembered
from unet3d.volumes.geometry import Array
from unet3d.volumes.intensities import foreground_box
from unet3d.volumes.options import CROPS
from unet3d.volumes.problems import noting, warn_of_oddities
from unet3d.volumes.tasks.case_files import RawCase
from unet3d.volumes.tasks.decathlon import Task

WAY_OUT = "take the case out of dataset.json"


class Summary(NamedTuple):
    digest: str
    image_digest: str
    """The digest of the image's voxels alone."""
    sizes: dict[str, list[int]]
    """For each value of `--crop`, the size of the box that it keeps, along X, Y and Z."""
    lossy_crops: list[str]
    """The values of `--crop` that would drop labelled voxels."""
    labelled: int
    labelled_at_zero: int
    """How many labelled voxels are 0 in every channel."""
    two_valued: list[int]
    """The channels that hold one value besides 0, as a mask does."""
    spacing: list[float]
    orientation: str | None
    displacements: list[str]
    oddities: list[str]

    def turned_to(self, wanted: str | None) -> "Summary":
        return self._replace(
            sizes={crop: list(nifti.reordered(size, self.orientation, wanted)) for crop, size in self.sizes.items()},
            spacing=list(nifti.reordered(self.spacing, self.orientation, wanted)),
        )


@dataclass(frozen=True)
class Survey:
    task: Task
    summaries: Sequence[Summary]
    """Those of the training cases, with sizes and spacings as they are once turned to `orientation`."""
    orientation: str | None

    def facts(self) -> dict[str, Any]:
        """Returns what the task tells, by the names of the flags."""
        task = self.task
        return {
            "in_channels": len(task.modalities),
            "n_class": len(task.class_names),
            "class_names": task.class_names,
            "label_values": task.label_values,
            "orientation": self.orientation,
        }


def survey(task: Task, orientation: str | None, version: int) -> Survey:
    """Without `orientation`, the most common one is taken. Preprocessing version 1 takes only one that all share."""
    summaries = summarize(task, task.training, accepts_displaced=version == 1)
    found = collections.Counter(each.orientation for each in summaries if each.orientation)
    if len(found) > 1 and not orientation:
        counts = ", ".join(f"{count} {codes}" for codes, count in found.most_common())
        if version == 1:
            warn(
                f"The cases differ in orientation ({counts}), and preprocessing version 1 uses each as it is stored. "
                "A new run turns them all to one."
            )
            return Survey(task, summaries, None)
        tell(f"The cases differ in orientation ({counts}). All are turned to {nifti.most_common(found.elements())}.")
    orientation = orientation or nifti.most_common(found.elements())
    return Survey(task, [each.turned_to(orientation) for each in summaries], orientation)


def summarize(task: Task, cases: Sequence[RawCase], *, accepts_displaced: bool = False) -> list[Summary]:
    """Raises one `UsageError` that lists every case that cannot be used."""

    def summary_of(case: RawCase) -> Summary:
        purpose = f"case summary 3, {len(task.modalities)} channels, labels {task.label_values}"
        summary = Summary(*remembered(case.files, purpose, lambda: _summary(task, case)))
        if summary.displacements and not accepts_displaced:
            raise BadFiles(*summary.displacements)
        return summary

    summaries = check_all(cases, summary_of, "cases", shown=None, way_out=WAY_OUT)
    displaced = "the label lies off its image, and preprocessing version 1 pairs the two voxel by voxel"
    pairs = zip(cases, summaries, strict=True)
    warn_of_oddities([(case.name, each.oddities + [displaced] * bool(each.displacements)) for case, each in pairs])
    return summaries


def read_case(task: Task, case: RawCase) -> tuple[nifti.Volume, Array | None]:
    """Returns the image, and its labels as class numbers."""
    image, _, labels = _read_checked(task, case)
    return image, labels


def _read_checked(task: Task, case: RawCase) -> tuple[nifti.Volume, nifti.Volume | None, Array | None]:
    problems: list[str] = []
    image = label_file = labels = None
    with noting(problems):
        image = alignment.read_channels(case.images)
        if (channels := image.voxels.shape[3]) != len(task.modalities):
            raise BadFiles(f"{case.images[0]} has {channels} channel(s), and dataset.json lists {len(task.modalities)}")
    if case.label:
        with noting(problems):
            label_file = nifti.read_volume(case.label)
            problems += alignment.grid_misfits(label_file, case.label, image, "its image") if image else []
            labels = nifti.as_classes(label_file, case.label, task.label_values)
    if problems or image is None:
        raise BadFiles(*problems)
    return image, label_file, labels


def _summary(task: Task, case: RawCase) -> Summary:
    image, label_file, labels = _read_checked(task, case)
    voxels = image.voxels
    is_labelled = np.zeros(voxels.shape[:3], bool) if labels is None else labels > 0
    labelled = int(is_labelled.sum())
    boxes = {crop: foreground_box(voxels, crop) for crop in CROPS}
    return Summary(
        digest=hashlib.sha256(f"{image.digest} {label_file.digest if label_file else ''}".encode()).hexdigest(),
        image_digest=hashlib.sha256(np.asfortranarray(voxels).T.data).hexdigest(),
        sizes={crop: (end - start).tolist() for crop, (start, end) in boxes.items()},
        lossy_crops=[crop for crop, box in boxes.items() if is_labelled[tuple(map(slice, *box))].sum() < labelled],
        labelled=labelled,
        labelled_at_zero=labelled - int(voxels[is_labelled].any(axis=-1).sum()),
        two_valued=[channel for channel in range(voxels.shape[3]) if _is_two_valued(voxels[..., channel])],
        spacing=list(image.spacing),
        orientation=image.orientation,
        displacements=(
            alignment.displacements(label_file, case.label, image, "its image") if label_file and case.label else []
        ),
        oddities=nifti.oddities_of(image),
    )


def _is_two_valued(channel: Array) -> bool:
    filled = channel[channel != 0]
    return bool(0 < filled.size < channel.size and filled.min() == filled.max())
