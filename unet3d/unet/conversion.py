"""The `prepare brats` command, which writes patient folders as the TFRecord files of NVIDIA's UNet3D."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from estimator_harness import AnyPath, Settings, UsageError, as_path, check_all, check_output_folder, staged_files, tell
from unet3d.unet import brats
from unet3d.unet.locations import record_files
from unet3d.unet.records import ORIENTATION_KEY, SHAPE_KEY
from unet3d.volumes import nifti
from unet3d.volumes.problems import warn_by_case


def convert(settings: Settings) -> None:
    patients = _find_patients(as_path(settings.input_dir), settings.single_data_dir)
    target = as_path(settings.output_dir)
    check_output_folder(target, "--output_dir")
    if (old := record_files(target)) and not settings.force:
        raise UsageError(f"{target} holds records already. Add --force to replace them, or use another --output_dir.")
    checked = check_all(patients, _inspect, "patients", shown=None, way_out="move the patient's folder away")
    warn_by_case([(patient.name, warnings) for patient, (_, warnings) in zip(patients, checked, strict=True)])
    orientation = settings.orientation or nifti.most_common(codes for codes, _ in checked)

    random.Random(settings.seed).shuffle(patients)
    groups = [
        patients[first : first + settings.vol_per_file] for first in range(0, len(patients), settings.vol_per_file)
    ]
    try:
        _write_files(groups, target, old, orientation, verbose=settings.verbose)
    except OSError as error:
        raise UsageError(
            f"The records cannot be written to {target}: {error}. Fix that, and run the command again."
        ) from None
    tell(f"Wrote {len(patients)} patients to {len(groups)} files in {target}.")


def _find_patients(source: AnyPath, is_single: bool) -> list[AnyPath]:
    if not source.is_dir():
        raise UsageError(f"--input_dir={source} is not a folder. Check the path.")
    parents = [source] if is_single else [source / grade for grade in brats.GRADES]
    if missing := [parent.name for parent in parents if not parent.is_dir()]:
        raise UsageError(
            f"--input_dir={source} has no {' and no '.join(missing)} folder. "
            "If the patients' folders lie directly in it, add --single_data_dir."
        )
    if not (patients := [patient for parent in parents for patient in brats.folders_in(parent)]):
        raise UsageError(f"--input_dir={source} holds no patient folder. Check the path.")
    return patients


def _inspect(patient: AnyPath) -> tuple[str | None, list[str]]:
    """Checks a patient's files, and returns their orientation and any warnings."""
    volume, _ = brats.read_patient(patient)
    empty = [name for name, top in zip(brats.MODALITIES, volume.voxels.max(axis=(0, 1, 2)), strict=True) if top < 1]
    return volume.orientation, nifti.warnings_for(volume) + [
        f"{name} has no voxel of 1 or more, and is stored as 0" for name in empty
    ]


def _write_files(
    groups: Sequence[Sequence[AnyPath]],
    target: AnyPath,
    old: Sequence[AnyPath],
    orientation: str | None,
    *,
    verbose: bool,
) -> None:
    """Writes one record file for each group of patients, in place of the `old` files."""
    # The files stay hidden until all are written, so that a killed conversion is not mistaken for a small data set.
    with staged_files(sole_writer=True) as stage:
        for number, group in enumerate(groups):
            path = target / f"volume-{number}.tfrecord"
            _write(stage(path), group, orientation)
            if verbose:
                print(f"{number + 1}/{len(groups)} {path.name}: {' '.join(each.name for each in group)}", flush=True)
        for path in old:
            path.unlink()


def _write(path: AnyPath, patients: Sequence[AnyPath], orientation: str | None) -> None:
    import tensorflow as tf

    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for patient in patients:
                features = {key: tf.train.Feature(**value) for key, value in _features(patient, orientation).items()}
                example = tf.train.Example(features=tf.train.Features(feature=features))
                writer.write(example.SerializeToString(deterministic=True))
    except tf.errors.OpError as error:
        raise OSError(error.message) from None


def _features(patient: AnyPath, orientation: str | None) -> dict[str, Any]:
    """Returns the features of a patient's record, each as the arguments of a `tf.train.Feature`."""
    volume, labels = brats.read_patient(patient)
    volume, labels = volume.reoriented_to(orientation), nifti.reoriented(labels, volume.orientation, orientation)
    image, labels = brats.quantized(volume.voxels).swapaxes(0, 1), labels.swapaxes(0, 1)
    mean, deviation = brats.statistics_of(image)
    features: dict[str, Any] = {
        "X": {"bytes_list": {"value": [image.tobytes()]}},
        "Y": {"bytes_list": {"value": [labels.astype(np.uint8).tobytes()]}},
        "mean": {"float_list": {"value": mean}},
        "stdev": {"float_list": {"value": deviation}},
    }
    if orientation:
        features[ORIENTATION_KEY] = {"bytes_list": {"value": [orientation.encode()]}}
    return features if labels.shape == brats.SHAPE else {**features, SHAPE_KEY: {"int64_list": {"value": labels.shape}}}
