"""The layouts and label values that raw tasks come in, and the limits on what their files may claim."""

import gzip
import json
import shutil
import struct
import tracemalloc

import nibabel
import numpy as np
import pytest
from support.command_line import cli, contents, refusal
from support.reference_arrays import params_of
from support.tiny_volumes import AFFINE, CLASS_NAMES, cubes, dice_table, save, tiny_nnunet, voxels_of, write_task

from estimator_harness import BadFiles, UsageError
from unet3d.unet.inference import write_predictions
from unet3d.unet.workload import build
from unet3d.volumes.cases import Case, Fold
from unet3d.volumes.nifti import as_values, mask_file, read_volume
from unet3d.volumes.tasks.decathlon import read_task
from unet3d.volumes.tasks.survey import survey


def describe(task, **changes):
    content = {**json.loads((task / "dataset.json").read_text()), **changes}
    (task / "dataset.json").write_text(json.dumps({key: value for key, value in content.items() if value is not None}))
    return task


def by_channel(task, version):
    """Stores a task of two channels as that version of nnU-Net does."""
    for path in list(task.glob("images*/*.nii.gz")):
        for channel in range(2):
            save(path.with_name(path.name.replace(".nii", f"_000{channel}.nii")), voxels_of(path)[..., channel])
        path.unlink()
    if version == 1:
        return task
    labels = {name: value for value, name in reversed(list(enumerate(CLASS_NAMES)))}
    names = {"0": "T2", "1": "ADC"}
    return describe(task, channel_names=names, labels=labels, file_ending=".nii.gz", modality=None, training=None)


def prepared(task, out):
    for mode in ("training", "test"):
        cli("prepare", "decathlon", "-i", task, "-o", out, "--task=11", f"--exec_mode={mode}")
    return contents(out)


def test_nnunet_s_layouts_give_the_arrays_of_the_decathlon_s(tmp_path):
    task = write_task(tmp_path / "plain", 3, modalities=("T2", "ADC"), tests=1)
    expected = prepared(task, tmp_path / "out")
    for version, name in ((1, "Task011_Cubes"), (2, "Dataset011_Cubes")):
        copy = by_channel(shutil.copytree(task, tmp_path / f"raw{version}" / name), version)
        assert prepared(copy.parent, tmp_path / f"out{version}") == expected


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda task: (task / "imagesTr/c_x1_0001.nii.gz").unlink(), "c_x1_0001.nii.gz does not exist"),
        (lambda task: (task / "labelsTr/c_x1.nii.gz").unlink(), "c_x1.nii.gz does not exist"),
        (lambda task: save(task / "labelsTr/lost.nii.gz", cubes(0)[1]), "lost_0000.nii.gz does not exist"),
        (lambda task: save(task / "imagesTr/c_x1_0002.nii.gz", cubes(1)[0]), "is channel 2, and there are only 2"),
        (lambda task: save(task / "imagesTr/c_x1_0001.nii.gz", cubes(1)[0], np.eye(4)), "off the first channel's file"),
        (lambda task: save(task / "imagesTr/plain.nii.gz", cubes(1)[0]), "plain has no channel number"),
        (lambda task: describe(task, file_ending=".png"), "only NIfTI is read"),
    ],
)
def test_an_incomplete_case_is_named(tmp_path, damage, message):
    damage(task := by_channel(write_task(tmp_path, 2, modalities=("T2", "ADC")), version=2))
    with pytest.raises(UsageError, match=message):
        survey(read_task(task), None, version=2)


@pytest.mark.slow
def test_label_values_with_gaps_and_files_by_channel_come_back_in_the_masks(tmp_path, run):
    values = np.array([0, 4, 255], np.uint8)

    def make(number):
        image, labels = cubes(number, channels=2)
        return image, values[labels]

    task = by_channel(write_task(tmp_path / "task", modalities=("T2", "ADC"), make=make), version=1)
    describe(task, labels=dict(zip(values.tolist(), CLASS_NAMES, strict=True)))
    cli(*tiny_nnunet(task, run, "--epochs=1"))
    masks = tmp_path / "masks"
    for case in (table := dice_table(run)):
        first = task / "imagesTr" / f"{case['case']}_0000.nii.gz"
        cli("nnunet", f"--results={run}", f"--predict_dir={first}", f"--output_dir={masks}", "--save_preds")
        assert np.unique(voxels_of(masks / f"{case['case']}.nii.gz")).tolist() == values.tolist()

    means = [round(np.mean([float(row[name]) for row in table]), 4) for name in ("bright_cube", "dark_cube")]
    for _kind in ("probabilities", "masks"):
        scored = cli("score", "masks", f"--preds={masks}", f"--lbls={task}/labelsTr").stdout.split()
        assert (scored[4::2], list(map(float, scored[5::2]))) == (["L4", "L255"], pytest.approx(means, abs=1e-4))
        for path in masks.glob("*.npy"):
            path.unlink()

    evaluate = ["nnunet", f"--results={run}", "--exec_mode=evaluate"]
    describe(task, modality={"0": "adc", "1": "t2"})
    assert "the network has them in the order T2, ADC" in refusal(*evaluate)
    cli("prepare", "decathlon", "-i", task, "-o", tmp_path, "--task=11")
    assert "the network has them in the order T2, ADC" in refusal(*evaluate, f"--data={tmp_path}/11_3d_tf2")
    describe(task, modality={"0": "T2", "1": "ADC"}, labels=dict(enumerate(CLASS_NAMES)))
    assert "has the label values 0,1,2, and the network's classes have 0,4,255" in refusal(*evaluate)


def test_unet3d_writes_the_label_values_too(tmp_path):
    labels = cubes(0, (32, 32, 32))[1]
    cases = Fold([], [Case("a", "", lambda: (np.eye(3, dtype=np.float32)[labels], labels))])
    facts = {"n_class": 3, "label_values": (0, 4, 255), "cases": cases, "trained_on": {}, "input_shape": (32, 32, 32)}
    write_predictions(lambda batch: batch, params_of(build(), **facts, model_dir=str(tmp_path)))
    assert np.array_equal(np.load(tmp_path / "vol_0.npy"), np.array([0, 4, 255])[labels])


def test_a_mask_holds_label_values_above_255(tmp_path):
    image, labels = cubes(0)
    like = read_volume(save(tmp_path / "image.nii", image))
    (tmp_path / "mask.nii").write_bytes(mask_file(as_values(labels, (0, 17, 1002)), like, "mask.nii"))
    assert np.array_equal(voxels_of(tmp_path / "mask.nii"), np.array([0, 17, 1002])[labels])


@pytest.mark.parametrize(
    ("spacing", "origin", "message"),
    [
        (2, 100, r"origin \(100, 7, 11\) mm and the spacing 2x1x1 mm, and its image has the origin \(-5, 7, 11\) mm"),
        (1, -4, "up to 1 voxels off its image"),
        (1.1, -5, "up to 0.9 voxels off its image"),
    ],
)
def test_a_label_that_lies_elsewhere_is_refused_with_both_geometries(tmp_path, spacing, origin, message):
    task, affine = write_task(tmp_path, 1), AFFINE.copy()
    affine[0, 0], affine[0, 3] = spacing, origin
    save(task / "labelsTr" / "c_x0.nii.gz", cubes(0)[1], affine)
    with pytest.raises(UsageError, match=message):
        survey(read_task(task), None, version=2)


def test_a_label_without_an_orientation_or_of_another_shape_shows_its_spacing(tmp_path):
    task, label = write_task(tmp_path, 2), nibabel.Nifti1Image(cubes(0)[1], None)
    label.header.set_zooms((2, 2, 2))
    nibabel.save(label, task / "labelsTr" / "c_x0.nii.gz")
    save(task / "labelsTr" / "c_x1.nii.gz", cubes(1)[1][::2, ::2, ::2], np.diag([2, 2, 2, 1]))
    with pytest.raises(UsageError, match=r"(?s)c_x0.*spacing 2x2x2 mm.*c_x1.*shape 6x6x5.*spacing 2x2x2 mm"):
        survey(read_task(task), None, version=2)


def test_a_label_in_another_unit_lies_on_its_image(tmp_path):
    task = write_task(tmp_path, 1)
    label = nibabel.Nifti1Image(cubes(0)[1], np.diag([1000, 1000, 1000, 1]) @ AFFINE)
    label.header.set_xyzt_units("micron")
    nibabel.save(label, task / "labelsTr" / "c_x0.nii.gz")
    assert survey(read_task(task), None, version=2).summaries[0].displacements == []


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("place", "claim", "message"),
    [
        (42, struct.pack("<3h", 800, 800, 800), "fewer voxels than its header says"),
        (42, struct.pack("<3h", 3000, 3000, 3000), "the limit is 2,147,483,648"),
        (108, struct.pack("<f", 1e12), "its voxels would start at byte 1e"),
    ],
)
def test_a_header_s_claim_costs_no_memory(tmp_path, pack, place, claim, message):
    content = bytearray(save(tmp_path / "scan.nii", cubes(0)[0]).read_bytes())
    content[place : place + len(claim)] = claim
    (tmp_path / "scan.nii").write_bytes(pack(bytes(content)))
    tracemalloc.start()
    try:
        with pytest.raises(BadFiles, match=message):
            read_volume(tmp_path / "scan.nii")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"name": "Möwe"}'.encode("cp1252"), "Save it as UTF-8"), (b"[" * 100_000, "nested more than 100 levels")],
    ids=["Windows-1252", "nested"],
)
def test_an_unreadable_description_is_named(tmp_path, content, message):
    (tmp_path / "dataset.json").write_bytes(content)
    with pytest.raises(UsageError, match=f"dataset.json .*{message}"):
        read_task(tmp_path)
