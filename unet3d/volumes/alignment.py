"""Checks that the voxels of two files lie at the same positions, as an image and its label file require."""

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence

import numpy as np

from estimator_harness import AnyPath, BadFiles
from unet3d.volumes.geometry import Array
from unet3d.volumes.nifti import Volume, read_volume
from unet3d.volumes.nifti_stream import shape_text
from unet3d.volumes.problems import collecting

_DIRECTION_TOLERANCE = 0.02  # About one degree.
_MAX_SHIFT = 0.55  # In voxels. Programs differ by half a voxel in whether the origin is a centre or a corner.


def mismatches(volume: Volume, path: AnyPath, reference: Volume, reference_name: str) -> list[str]:
    """Returns the reasons why the voxels of two files do not pair up.

    The messages call `reference` by `reference_name`.
    """
    return grid_mismatches(volume, path, reference, reference_name) or displacements(
        volume, path, reference, reference_name
    )


def grid_mismatches(volume: Volume, path: AnyPath, reference: Volume, reference_name: str) -> list[str]:
    """Returns a message for each difference in shape or in the directions of the axes."""
    found = []
    if volume.voxels.shape[:3] != reference.voxels.shape[:3]:
        shapes = [shape_text(each.voxels.shape[:3]) for each in (volume, reference)]
        found.append(f"{path} has the shape {shapes[0]}, and {reference_name} has {shapes[1]}")
    if volume.orientation and reference.orientation:
        if volume.orientation != reference.orientation:
            found.append(
                f"{path} has the orientation {volume.orientation}, and {reference_name} has {reference.orientation}"
            )
        elif (difference := np.abs(_directions(volume) - _directions(reference)).max()) > _DIRECTION_TOLERANCE:
            found.append(
                f"{path} has an orientation about {np.degrees(difference):.0f} degrees off that of {reference_name}"
            )
    if found and not np.allclose(volume.affine, reference.affine, atol=1e-3):
        found[-1] += f" (it has {_geometry(volume)}, and {reference_name} has {_geometry(reference)})"
    return found


def displacements(volume: Volume, path: AnyPath, reference: Volume, reference_name: str) -> list[str]:
    """Returns a message with both geometries if any voxel lies over about half a voxel from its counterpart."""
    corners = np.array(list(itertools.product(*((0, side - 1) for side in volume.voxels.shape[:3]), [1]))).T
    if volume.orientation and reference.orientation:
        shift = np.abs(np.linalg.solve(reference.affine, volume.affine @ corners) - corners).max()
    elif any(not each.orientation and each.spacing == (1, 1, 1) for each in (volume, reference)):
        return []  # That file was saved without any geometry.
    else:
        shift = np.abs((np.divide(volume.spacing, reference.spacing) - 1) * corners[:3, -1]).max()
    if shift <= _MAX_SHIFT:
        return []
    return [
        f"{path} lies up to {shift:.3g} voxels off {reference_name}: it has {_geometry(volume)}, "
        f"and {reference_name} has {_geometry(reference)}"
    ]


def read_channels(paths: Sequence[AnyPath]) -> Volume:
    """Reads one file with all channels, or one file for each channel, as a single volume."""
    if len(paths) == 1:
        return read_volume(paths[0])
    problems: list[str] = []
    volumes: list[Volume] = []
    for path in paths:
        with collecting(problems):
            volume = read_volume(path)
            problems += mismatches(volume, path, volumes[0], "the first channel's file") if volumes else []
            if volume.voxels.shape[3] != 1:
                raise BadFiles(f"{path} has {volume.voxels.shape[3]} channels, and a channel's file needs one")
            volumes.append(volume)
    if problems:
        raise BadFiles(*problems)
    return dataclasses.replace(
        volumes[0],
        voxels=np.concatenate([volume.voxels for volume in volumes], axis=-1),
        digest=hashlib.sha256(" ".join(volume.digest for volume in volumes).encode()).hexdigest(),
        not_finite=sum(volume.not_finite for volume in volumes),
    )


def _directions(volume: Volume) -> Array:
    columns = volume.affine[:3, :3]
    return np.asarray(columns / np.linalg.norm(columns, axis=0))


def _geometry(volume: Volume) -> str:
    origin = ", ".join(f"{value:g}" for value in volume.affine[:3, 3])
    return f"the origin ({origin}) mm and the spacing {shape_text(np.linalg.norm(volume.affine[:3, :3], axis=0))} mm"
