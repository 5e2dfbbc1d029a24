"""The cases of a launch that predicts: prepared arrays, a raw task's images, or new files."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from estimator_harness import AnyPath, UsageError, check_all, tell
from unet3d.nnunet import prepared
from unet3d.nnunet.locations import names_in
from unet3d.nnunet.preprocessing import Preprocessing
from unet3d.nnunet.raw_task import check_voxel_sizes
from unet3d.volumes.decathlon import RawCase, Task
from unet3d.volumes.geometry import Array
from unet3d.volumes.new_files import NewFile, find_new_files
from unet3d.volumes.nifti import Volume
from unet3d.volumes.survey import read_case, summarize

_AIR = -900  # In Hounsfield units.

HeldOut = Callable[[Sequence[Any]], list[Any]]
"""Picks the fold's cases."""


class Preprocessed(NamedTuple):
    image: Array
    meta: Array | None
    """Its place in the raw case, if that is known."""
    orientation: str | None = None
    """Of its file, from which it was turned to the network's."""


class Unlabelled(NamedTuple):
    name: str
    open: Callable[[], Preprocessed]


def preprocessed(volume: Volume, plan: Mapping[str, Any]) -> Preprocessed:
    turned = volume.turned_to(plan["orientation"])
    return Preprocessed(*Preprocessing.of(plan).for_prediction(turned.voxels, turned.spacing), volume.orientation)


def from_prepared(folder: AnyPath, plan: Mapping[str, Any], held_out: HeldOut) -> list[Unlabelled]:
    def open_case(name: str) -> Preprocessed:
        return Preprocessed(*prepared.open_for_prediction(folder, name, plan))

    if not (names := names_in(folder)):
        raise UsageError(f"{folder} holds no case to predict. Check --data.")
    names = held_out(names) if folder.resolve().name == "val" else names
    check_all(names, lambda name: open_case(name) is None, "cases", shown=None)
    return [Unlabelled(name, functools.partial(open_case, name)) for name in names]


def from_raw(task: Task, plan: Mapping[str, Any], held_out: HeldOut) -> list[Unlabelled]:
    def open_case(case: RawCase) -> Preprocessed:
        return preprocessed(read_case(task, RawCase(case.image))[0], plan)

    if task.test:
        check_voxel_sizes(task.test, summarize(task, task.test), plan["spacings"])
    else:
        tell(f"{task.folder} lists no test images, so those of fold {plan['fold']} are predicted.")
    return [Unlabelled(case.name, functools.partial(open_case, case)) for case in task.test or held_out(task.training)]


def new_files(plan: Mapping[str, Any]) -> list[NewFile]:
    # Only a config.pkl leaves the classes unnamed, and it does not say whether the task is CT.
    may_be_ct = not (plan["class_names"] or plan["ct_statistics"])

    def inspect(path: AnyPath, volume: Volume) -> list[str]:
        Preprocessing.of(plan).check_voxel_size(path, volume.voxels.shape[:3], volume.spacing)
        if may_be_ct and volume.voxels.min() < _AIR:
            return ["this looks like CT, but is scaled like MRI. Give the training's --ct_statistics=min,max,mean,std"]
        return []

    return find_new_files(plan, inspect)
