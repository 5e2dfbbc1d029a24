"""The preprocessing keeps each channel's contrast and every labelled voxel, and a run keeps the one it began with."""

import json

import numpy as np
import pytest
from released.archives import unpack
from support.command_line import cli, history, hparams, refusal
from support.tiny_volumes import AFFINE, cubes, save, tiny_nnunet, voxels_of, write_patients, write_task


def prepare(task, out, *flags):
    """Returns the config, and the arrays of the first two cases."""
    cli("prepare", "decathlon", "-i", task, "-o", out, "--task=11", *flags)
    (folder,) = out.glob("11_*")
    arrays = [[np.load(folder / f"c_x{number}_{part}.npy") for part in "xy"] for number in range(2)]
    return json.loads((folder / "config.json").read_text()), [(image, labels[..., 0]) for image, labels in arrays]


def pet_and_ct(number, order=(0, 1)):
    image, labels = cubes(number)
    pet = 1 + np.random.RandomState(number).uniform(0, 0.3, labels.shape) + 8 * (labels == 1)
    return np.stack([image, pet], axis=-1, dtype=np.float32)[..., order], labels


@pytest.mark.parametrize(("modalities", "order"), [(("CT", "PET"), (0, 1)), (("pet", " ct"), (1, 0))])
def test_each_channel_is_scaled_by_its_own_modality(tmp_path, modalities, order):
    task = write_task(tmp_path / "task", 2, modalities=modalities, make=lambda number: pet_and_ct(number, order))
    config, [(image, _), _] = prepare(task, tmp_path, "--patch_size=8,8,8")
    (ct, pet), (low, high, mean, deviation) = pet_and_ct(0)[0].T, config["ct_statistics"]
    assert (low, high) == pytest.approx((12, 198), abs=1)
    assert image[..., order[0]] == pytest.approx((np.clip(ct, low, high) - mean) / deviation, abs=1e-4)
    assert image[..., order[1]] == pytest.approx((pet - pet.mean()) / pet.std(), abs=1e-4)


def test_two_ct_channels_a_mask_and_an_unscaled_channel_keep_their_contrast(tmp_path):
    def make(number):
        image, labels = cubes(number)
        return np.stack([image, image + 1000, labels == 1, image], axis=-1, dtype=np.float32), labels

    task = write_task(tmp_path / "task", 2, modalities=("CT", "CT", "prior", "noNorm"), make=make)
    config, [(image, labels), _] = prepare(task, tmp_path, "--patch_size=8,8,8")
    assert config["channel_scaling"] == ["ct", "ct", "z_score", "none"]
    assert image[..., 1] == pytest.approx(image[..., 0], abs=1e-3)
    assert np.array_equal(image[..., 2] > 0, labels == 1)
    assert np.array_equal(image[..., 3], cubes(0)[0].T)


@pytest.mark.parametrize(("tissue", "crop"), [(-300, "nonzero"), (0, "none")])
@pytest.mark.parametrize("plan", [["--patch_size=8,8,8"], ["--dim=2", "--patch_size=8,8"]])
def test_no_labelled_voxel_is_lost(tmp_path, tissue, crop, plan):
    def make(number):
        image, labels = cubes(number)
        image[:, 7:] = tissue * (labels[:, 7:] == 2)
        return image, labels

    config, cases = prepare(write_task(tmp_path / "task", 2, make=make), tmp_path, *plan)
    assert config["crop"] == crop
    for image, labels in cases:
        assert np.bincount(labels.ravel())[1:].tolist() == [64, 64]
        assert image[labels == 2].max() < -0.5


def test_cases_in_different_orientations_are_turned_to_the_most_common(tmp_path):
    expected = prepare(task := write_task(tmp_path / "task", 3), tmp_path / "same")[1]
    for part, array in zip(("imagesTr", "labelsTr"), cubes(1), strict=True):
        save(task / part / "c_x1.nii.gz", array.transpose(2, 0, 1)[::-1], AFFINE[:, [2, 0, 1, 3]] * [-1, 1, 1, 1])
    config, found = prepare(task, tmp_path / "mixed")
    assert (config["orientation"], config["turned_from"]) == ("RAS", {"c_x1": "IRA"})
    assert np.array_equal(found[1][1], expected[1][1])
    assert found[1][0] == pytest.approx(expected[1][0], abs=1e-5)


def test_brats_patients_are_turned_and_normalized_ones_refused(tmp_path):
    patients, flags = write_patients(tmp_path / "patients", 3), ["prepare", "brats", "-f", "-o", tmp_path / "out"]
    cli(*flags, "-i", patients)
    expected = (tmp_path / "out" / "volume-0.tfrecord").read_bytes()
    for path in (patients / "LGG" / "P1").iterdir():
        save(path, voxels_of(path)[::-1], AFFINE @ np.diag([-1, 1, 1, 1]))
    cli(*flags, "-i", patients)
    assert (tmp_path / "out" / "volume-0.tfrecord").read_bytes() == expected
    save(patients / "HGG" / "P0" / "P0_t2.nii.gz", cubes(0, (20, 24, 12))[0] / 200)
    assert "keeps only whole numbers above 0" in refusal(*flags, "-i", patients)


def test_arrays_with_another_preprocessing_than_the_network_are_refused(segmenter, task, tmp_path):
    prepare(task, tmp_path, "--spacings=2,1,1", "--orientation=LPS", "--channel_scaling=ct")
    message = refusal("nnunet", f"--results={segmenter[0]}", "--exec_mode=evaluate", f"--data={tmp_path}")
    assert "with --spacings=1.0,1.0,1.0 --orientation=RAS --channel_scaling=z_score_nonzero." in message


def test_arrays_with_another_crop_than_the_flag_are_refused(task, tmp_path, run):
    prepare(task, tmp_path, "--crop=nonzero")
    assert "with --crop=none." in refusal(*tiny_nnunet(tmp_path, run, "--task=11", "--crop=none", "--dry_run"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_names": ["background", "Dark cube", "Bright cube"]}, "the network has them in the order"),
        ({"label_values": [0, 2, 4]}, "has the label values 0,2,4"),
    ],
)
def test_arrays_whose_classes_differ_from_the_network_are_refused(segmenter_run, task, tmp_path, change, message):
    config, _ = prepare(task, data := tmp_path / "prepared")
    (data / "11_3d_tf2" / "config.json").write_text(json.dumps(config | change))
    assert message in refusal("nnunet", f"--results={segmenter_run}", "--exec_mode=evaluate", f"--data={data}")


@pytest.mark.slow
def test_a_run_of_the_first_release_keeps_its_preprocessing_and_is_told_its_faults(tmp_path):
    command, run = unpack("nnunet", tmp_path), tmp_path / "run"
    for more in ([], ["--epochs=3"]):
        said = cli(*command, *more, cwd=tmp_path).stderr
        for fault in ("differ in orientation", "clips it to the range of the CT", "drops labelled voxels"):
            assert fault in said
    assert [hparams(run)[name] for name in ("channel_scaling", "crop", "orientation")] == [
        ["ct", "ct"],
        "positive",
        None,
    ]
    start = [event for event in history(run) if event["event"] == "start"][-1]
    assert (start["data_details"]["preprocessing_version"], start["goal"]["metric"]) == (1, "original_mean_dice")

    assert "version 1" not in cli(*command, "--noresume_training", "--epochs=1", cwd=tmp_path).stderr
    assert [hparams(run)[name] for name in ("channel_scaling", "crop")] == [["ct", "z_score_nonzero"], "nonzero"]


def test_version_1_makes_the_arrays_of_the_first_release_whose_faults_training_names(tmp_path, run):
    unpack("decathlon", tmp_path)
    flags = ["--patch_size=8,8,8", "--legacy_quirks"]
    cli("prepare", "decathlon", "-i", tmp_path / "Task11_PetCt", "-o", tmp_path / "again", *flags)
    released = sorted((tmp_path / "prepared" / "11_3d_tf2").glob("*.npy"))
    assert len(released) >= 6
    for path in released:
        assert np.load(tmp_path / "again" / "11_3d_tf2" / path.name) == pytest.approx(np.load(path), abs=1e-6)
    said = cli(*tiny_nnunet(tmp_path / "prepared", run, "--task=11", "--dry_run")).stderr
    for fault in ("clipped every channel", "no orientation in common", "lacks the original labels"):
        assert fault in said
