"""Reads every case of a raw task once, checks it, and remembers what a plan needs to know of it."""

import collections
import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from estimator_harness import AnyPath, BadFiles, cached_for_files, check_all, warn
from unet3d.volumes import nifti
from unet3d.volumes.decathlon import RawCase, Task
from unet3d.volumes.geometry import Array
from unet3d.volumes.intensities import foreground_box

WAY_OUT = "take the case out of dataset.json"

_SHOWN_NAMES = 3


class Summary(NamedTuple):
    digest: str
    size: list[int]
    """Of the box around the voxels above 0, along X, Y and Z."""
    spacing: list[float]
    orientation: str | None
    oddities: list[str]

    def turned_to(self, wanted: str | None) -> "Summary":
        size, spacing = (list(nifti.reordered(each, self.orientation, wanted)) for each in (self.size, self.spacing))
        return self._replace(size=size, spacing=spacing, orientation=self.orientation and (wanted or self.orientation))


@dataclass(frozen=True)
class Survey:
    task: Task
    summaries: Sequence[Summary]
    """Of the training cases."""

    @property
    def orientation(self) -> str | None:
        found = {summary.orientation for summary in self.summaries} - {None}
        return found.pop() if len(found) == 1 else None

    def facts(self) -> dict[str, Any]:
        """By the names of their flags."""
        task = self.task
        return {
            "in_channels": len(task.modalities),
            "n_class": len(task.class_names),
            "class_names": task.class_names,
            "orientation": self.orientation,
        }

    def ct_statistics(self) -> tuple[float, ...]:
        """Of the labelled voxels: the 0.5th and 99.5th percentile, the mean and the deviation."""
        if not self.task.is_ct:
            return ()
        paths = [path for case in self.task.training for path in (case.image, case.label) if path]
        return tuple(remembered(paths, "CT statistics 1", lambda: _labelled_statistics(self.task)))


def survey(task: Task, orientation: str | None = None) -> Survey:
    """Of the cases as they are once turned to `orientation`."""
    found = Survey(task, [each.turned_to(orientation) for each in summarize(task, task.training)])
    orientations = collections.Counter(summary.orientation for summary in found.summaries if summary.orientation)
    if len(orientations) > 1:
        counts = ", ".join(f"{count} {codes}" for codes, count in orientations.most_common())
        warn(
            f"The cases differ in orientation ({counts}). Each is used as it is stored. "
            "Training on the raw folder with --orientation=RAS turns them all."
        )
    return found


def summarize(task: Task, cases: Sequence[RawCase]) -> list[Summary]:
    """Raises one `UsageError` that lists every case that cannot be used."""

    def summary_of(case: RawCase) -> Summary:
        paths = [path for path in (case.image, case.label) if path]
        purpose = f"case summary 2, {len(task.modalities)} channels, {len(task.class_names)} classes"
        return Summary(*remembered(paths, purpose, lambda: _summary(task, case)))

    summaries = check_all(cases, summary_of, "cases", shown=None, way_out=WAY_OUT)
    warn_of_oddities([(case.name, summary.oddities) for case, summary in zip(cases, summaries, strict=True)])
    return summaries


def remembered(paths: Sequence[AnyPath], purpose: str, compute: Callable[[], Any]) -> Any:
    """`compute()` as JSON values, or its earlier result for these very files."""
    try:
        return json.loads(cached_for_files(list(map(str, paths)), purpose, lambda: json.dumps(compute()).encode()))
    except OSError as error:
        missing = [f"{path} does not exist" for path in paths if not path.exists()]
        raise BadFiles(*missing or [f"{paths[0]} cannot be read: {error.strerror}"]) from None


def warn_of_oddities(oddities_by_case: Sequence[tuple[str, Sequence[str]]]) -> None:
    names = collections.defaultdict(list)
    for name, oddities in oddities_by_case:
        for oddity in oddities:
            names[oddity].append(name)
    for oddity, found in names.items():
        warn(f"{some_of(found)}: {oddity}.")


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN_NAMES} more" if len(names) > _SHOWN_NAMES else ""
    return ", ".join(names[:_SHOWN_NAMES]) + more


def oddities_of(volume: nifti.Volume) -> list[str]:
    return ["voxels that are NaN or infinite count as 0"] * bool(volume.not_finite)


def read_case(task: Task, case: RawCase) -> tuple[nifti.Volume, Array | None]:
    """The image and its labels."""
    image, _, labels = _read_checked(task, case)
    return image, labels


@contextlib.contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except BadFiles as error:
        problems += error.args


def _read_checked(task: Task, case: RawCase) -> tuple[nifti.Volume, nifti.Volume | None, Array | None]:
    problems: list[str] = []
    image = label_file = labels = None
    with noting(problems):
        image = nifti.read_volume(case.image)
        if (channels := image.voxels.shape[3]) != len(task.modalities):
            raise BadFiles(f'{case.image} has {channels} channel(s), and "modality" lists {len(task.modalities)}')
    if case.label:
        with noting(problems):
            label_file = nifti.read_volume(case.label)
            problems += nifti.misfits(label_file, case.label, image, "its image") if image else []
            labels = nifti.as_labels(label_file, case.label, range(len(task.class_names)))
    if problems or image is None:
        raise BadFiles(*problems)
    return image, label_file, labels


def _summary(task: Task, case: RawCase) -> Summary:
    image, label_file, _ = _read_checked(task, case)
    oddities = oddities_of(image)
    if label_file and nifti.is_displaced(label_file, image):
        oddities.append("label and image differ in origin or spacing, and are paired voxel by voxel")
    digest = hashlib.sha256(f"{image.digest} {label_file.digest if label_file else ''}".encode()).hexdigest()
    start, end = foreground_box(image.voxels)
    return Summary(digest, (end - start).tolist(), list(image.spacing), image.orientation, oddities)


def _labelled_statistics(task: Task) -> list[float]:
    # A histogram in hundredths of a unit, since the voxels of all cases need not fit in memory.
    histogram: collections.Counter[float] = collections.Counter()
    for case in task.training:
        image, labels = read_case(task, case)
        assert labels is not None
        rounded = np.round(image.voxels[..., 0][labels > 0].astype(np.float64), 2)
        histogram.update(dict(zip(*(part.tolist() for part in np.unique(rounded, return_counts=True)), strict=True)))
    if not histogram:
        return []
    values, counts = np.array(sorted(histogram.items())).T
    ends = np.cumsum(counts)

    def percentile(share: float) -> float:
        rank = share * (ends[-1] - 1)
        below, above = values[np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], side="right")]
        return float(below + (above - below) * (rank % 1))

    mean = float(np.average(values, weights=counts))
    deviation = float(np.sqrt(np.average((values - mean) ** 2, weights=counts)))
    return [percentile(0.005), percentile(0.995), mean, deviation or 1.0]
