"""The plans of the Decathlon's tasks, and the rules that derive a plan for any other task.

A plan's patch size and voxel spacing determine the network's kernels and strides. Axes are in the order Z, Y, X, and a
2D plan has the last two.
"""

import math
import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from estimator_harness import UsageError

ANISOTROPY_RATIO = 3
"""The ratio of the coarsest spacing to the finest from which the coarse axis is treated separately."""

_MAX_HALVINGS = 5
_MAX_VOXELS = {2: 512**2, 3: 128**3}
_MIN_SIDE = 8


class KnownTask(NamedTuple):
    """The plan that NVIDIA's nnU-Net uses for one task of the Decathlon."""

    name: str
    patch_3d: tuple[int, int, int]
    patch_2d: tuple[int, int]
    spacings: tuple[float, float, float]
    ct_statistics: tuple[float, ...] = ()

    def flag_values(self, dim: int) -> dict[str, Any]:
        return {
            "patch_size": self.patch_3d if dim == 3 else self.patch_2d,
            "spacings": tuple(map(float, self.spacings[-dim:])),
            "ct_statistics": tuple(map(float, self.ct_statistics)),
        }


KNOWN_TASKS = {
    "01": KnownTask("BrainTumour", (128, 128, 128), (192, 160), (1, 1, 1)),
    "02": KnownTask("Heart", (80, 192, 160), (320, 256), (1.37, 1.25, 1.25)),
    "03": KnownTask("Liver", (128, 128, 128), (512, 512), (1, 0.7676, 0.7676), (-17, 201, 99.4, 39.36)),
    "04": KnownTask("Hippocampus", (40, 56, 40), (56, 40), (1, 1, 1)),
    "05": KnownTask("Prostate", (20, 320, 256), (320, 320), (3.6, 0.62, 0.62)),
    "06": KnownTask("Lung", (80, 192, 160), (512, 512), (1.24, 0.79, 0.79), (-1024, 325, -158.58, 324.7)),
    "07": KnownTask("Pancreas", (40, 224, 224), (512, 512), (2.5, 0.8, 0.8), (-96, 215, 77.9, 75.4)),
    "08": KnownTask("HepaticVessel", (64, 192, 192), (512, 512), (1.5, 0.8, 0.8), (-3, 243, 104.37, 52.62)),
    "09": KnownTask("Spleen", (64, 192, 160), (512, 512), (1.6, 0.79, 0.79), (-41, 176, 99.29, 39.47)),
    "10": KnownTask("Colon", (56, 192, 160), (512, 512), (3, 0.78, 0.78), (-30, 165.82, 62.18, 32.65)),
}
_OTHER_NAMES = {"BRATS": "BrainTumour", "LeftAtrium": "Heart"}
"""The known tasks that have a different name in their `dataset.json`, by that name."""


class Level(NamedTuple):
    """The kernel size, stride and number of channels at one resolution of the network."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    width: int


def levels_of(patch_size: Sequence[int], spacings: Sequence[float]) -> list[Level]:
    """Returns the network's levels, from the finest to the coarsest.

    An axis is halved as long as it has 8 voxels or more and is at most twice as coarse as the finest axis.
    """
    sizes, spacings = [float(side) for side in patch_size], list(spacings)
    kernels, strides = [], [(1,) * len(sizes)]
    for _ in range(_MAX_HALVINGS):
        is_fine = [spacing / min(spacings) <= 2 for spacing in spacings]
        stride = tuple(2 if fine and size >= 8 else 1 for fine, size in zip(is_fine, sizes, strict=True))
        if max(stride) == 1:
            break
        kernels.append(tuple(3 if fine else 1 for fine in is_fine))
        strides.append(stride)
        sizes = [size / step for size, step in zip(sizes, stride, strict=True)]
        spacings = [spacing * step for spacing, step in zip(spacings, stride, strict=True)]
    kernels.append((3,) * len(sizes))
    widest = 320 if len(sizes) == 3 else 512
    return [Level(kernels[depth], stride, min(32 * 2**depth, widest)) for depth, stride in enumerate(strides)]


def multiples_of(patch_size: Sequence[int], spacings: Sequence[float]) -> list[int]:
    """Returns the product of the network's strides along each axis."""
    return list(map(math.prod, zip(*(level.stride for level in levels_of(patch_size, spacings)), strict=True)))


def check_plan(patch_size: Sequence[int], spacings: Sequence[float], *, deep_supervision: bool = False) -> None:
    """Refuses a patch size that the network's strides do not divide, or that gives too few levels."""
    shown, levels = ",".join(map(str, patch_size)), len(levels_of(patch_size, spacings))
    if (fitting := _rounded_up(patch_size, spacings)) != tuple(patch_size):
        raise UsageError(
            f"The network's strides, {multiples_of(patch_size, spacings)} in all, do not divide the patch {shown}. "
            f"Use --patch_size={','.join(map(str, fitting))}."
        )
    if levels < 2:
        raise UsageError(f"The patch size {shown} is too small to be halved. Use a --patch_size of 8 or more.")
    if deep_supervision and levels < 4:
        raise UsageError(
            f"--deep_supervision needs a network of 4 levels, and the patch size {shown} gives {levels}. "
            "Leave the flag out, or use a --patch_size of 32 or more."
        )


def derived_spacings(of_cases: Sequence[Sequence[float]]) -> tuple[float, ...]:
    """Returns the cases' median spacing. A much coarser axis gets its 10th percentile, so that fewer cases lose slices.

    >>> derived_spacings([(z, 0.7, 0.7) for z in (1.0, 5.0, 5.0)])
    (1.8, 0.7, 0.7)
    """
    axes = list(zip(*of_cases, strict=True))
    spacings = [statistics.median(axis) for axis in axes]
    if max(spacings) >= ANISOTROPY_RATIO * min(spacings) and len(of_cases) > 1:
        coarsest = spacings.index(max(spacings))
        spacings[coarsest] = statistics.quantiles(axes[coarsest], n=10, method="inclusive")[0]
    return tuple(float(f"{spacing:.6g}") for spacing in spacings)  # Headers hold float32.


def derived_patch(sizes_of_cases: Sequence[Sequence[float]], spacings: Sequence[float]) -> tuple[int, ...]:
    """Returns a patch size based on the cases' median size.

    The physically longest axis is shortened until the patch has no more voxels than the usual limit of the known plans.

    >>> derived_patch([(35, 50, 35)], (1, 1, 1)), derived_patch([(400, 512, 512)], (1, 1, 1))
    ((40, 56, 40), (128, 128, 128))
    """
    sides = [max(_MIN_SIDE, round(statistics.median(axis))) for axis in zip(*sizes_of_cases, strict=True)]
    while math.prod(patch := _rounded_up(sides, spacings)) > _MAX_VOXELS[len(sides)]:
        longest = max(range(len(sides)), key=lambda axis: sides[axis] * spacings[axis] * (sides[axis] > _MIN_SIDE))
        sides[longest] -= 1
    return patch


def task_number(task: str) -> str:
    return task.zfill(2) if task.isdecimal() else task


def task_of_raw_folder(folder: str, described_as: str, asked: str | None) -> tuple[str | None, KnownTask | None]:
    """Returns the task's number, and its known plan if the task's name matches too.

    `described_as` is the name in `dataset.json`, and `asked` is the number that the user gave, if any.
    The number alone selects no plan, because users also give their own tasks small numbers.

    >>> task_of_raw_folder("Task04_Kidney", "Hippocampus", None), task_of_raw_folder("scans", "BRATS", "1")[1].name
    (('04', None), 'BrainTumour')
    """
    named = re.fullmatch(r"(?:Task|Dataset)(\d+)_(.*)", folder)
    number = task_number(asked or (named[1] if named else "")) or None
    known = KNOWN_TASKS.get(number or "")
    names = [named[2]] if named else [folder, _OTHER_NAMES.get(described_as, described_as)]
    return number, known if known and any(name.lower().startswith(known.name.lower()) for name in names) else None


def _rounded_up(sides: Sequence[int], spacings: Sequence[float]) -> tuple[int, ...]:
    """Rounds the sides up until the network's strides divide them.

    Rounding repeats, because a larger side can add a level, which requires a larger multiple.
    """
    multiples = multiples_of(sides, spacings)
    rounded = tuple(math.ceil(side / multiple) * multiple for side, multiple in zip(sides, multiples, strict=True))
    return rounded if rounded == tuple(sides) else _rounded_up(rounded, spacings)
