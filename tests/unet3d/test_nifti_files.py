"""NIfTI files as they come: in a task to train on, and as new files to segment."""

import gzip
import json
import shutil
import weakref

import nibabel
import numpy as np
import pytest
from PIL import Image
from support.command_line import cli, contents, refusal
from support.tiny_volumes import AFFINE, cubes, dice_table, save, tiny_nnunet, voxels_of, write_task

from estimator_harness import BadFiles, UsageError, check_all
from unet3d.dice import dice
from unet3d.volumes.nifti import read_volume
from unet3d.volumes.tasks.decathlon import read_task

LAS = AFFINE @ np.diag([-1, 1, 1, 1])
TURNED = AFFINE[:, [2, 0, 1, 3]] * [-1, 1, 1, 1]


def turn(array):
    return array.transpose(2, 0, 1)[::-1]


def prepared(task, out):
    done = cli("prepare", "decathlon", "-i", task, "-o", out, "--task=11", "--patch_size=8,8,8", "--spacings=1,1,1")
    return {path.name: np.load(path) for path in (out / "11_3d_tf2").glob("*.npy")}, done.stderr


def test_harmless_variants_of_a_file_give_the_same_arrays(task, tmp_path):
    odd = shutil.copytree(task, tmp_path / "odd")
    images, labels = odd / "imagesTr", odd / "labelsTr"
    save(images / "c_x0.nii", cubes(0)[0] * 1e4)
    (images / "c_x0.nii.gz").unlink()
    save(labels / "c_x1.nii.gz", cubes(1)[1].astype(np.float32) + 1e-4, AFFINE + 1e-4 * (np.arange(4) < 3)[:, None])
    save(images / "c_x2.nii.gz", cubes(2)[0].astype(">f8")[..., None], kind=nibabel.Nifti2Image)
    (labels / "c_x3.nii.gz").write_bytes(gzip.decompress((labels / "c_x3.nii.gz").read_bytes()))
    scaled = nibabel.Nifti1Image(cubes(4)[1].astype(float), AFFINE, dtype=np.int16)
    nibabel.save(scaled, labels / "c_x4.nii.gz")
    save(labels / "c_x5.nii.gz", cubes(5)[1], affine=None)
    (images / "._c_x1.nii.gz").write_bytes(b"\0\5\26\7")
    description = json.loads((odd / "dataset.json").read_text())
    description["training"].append({"image": "./imagesTr/._c_x1.nii.gz", "label": "./labelsTr/._c_x1.nii.gz"})
    (odd / "dataset.json").write_bytes(json.dumps(description).replace("/", "\\\\").encode("utf-8-sig"))

    (expected, _), (found, said) = prepared(task, tmp_path / "a"), prepared(odd, tmp_path / "b")
    assert "Warning" not in said
    assert len(found) == 12
    assert all(found[name] == pytest.approx(array, abs=1e-4) for name, array in expected.items())


@pytest.mark.parametrize("workload", [["nnunet"], ["unet3d", "--exec_mode=train"]])
def test_real_mismatches_are_all_listed_before_training(tmp_path, run, workload):
    task = write_task(tmp_path / "task", 13)
    images, labels = task / "imagesTr", task / "labelsTr"
    tilt = np.eye(4)
    tilt[:2, :2] = [[0.94, -0.34], [0.34, 0.94]]
    save(labels / "c_x0.nii.gz", cubes(0)[1][1:] * 2)
    save(labels / "c_x1.nii.gz", cubes(1)[1], LAS)
    save(labels / "c_x2.nii.gz", cubes(2)[1], tilt @ AFFINE)
    save(labels / "c_x3.nii.gz", cubes(3)[1] / 2)
    save(labels / "c_x4.nii.gz", cubes(4)[1].astype(np.int16) - 1)
    save(images / "c_x5.nii.gz", cubes(5, channels=2)[0])
    save(images / "c_x6.nii.gz", cubes(6)[0].astype(np.complex64))
    (images / "c_x7.nii.gz").write_bytes((images / "c_x7.nii.gz").read_bytes()[:500])
    (images / "c_x8.nii.gz").write_bytes(gzip.decompress((images / "c_x8.nii.gz").read_bytes())[:500])
    (images / "c_x9.nii.gz").write_text("version https://git-lfs")
    (labels / "c_x10.nii.gz").unlink()
    message = refusal(*workload, f"--data_dir={task}", f"--model_dir={run}")
    assert len(message.splitlines()) == 13
    assert message.startswith("12 files cannot be used. Replace them, or take the case out of dataset.json:")
    for problem in (
        "c_x0.nii.gz has the shape 9x12x9, and its image has 10x12x9",
        "c_x0.nii.gz has the label(s) 4,",
        "c_x1.nii.gz has the orientation LAS, and its image has RAS",
        "c_x2.nii.gz has an orientation about 19 degrees off",
        "c_x3.nii.gz has the label(s) 0.5,",
        "c_x4.nii.gz has the label(s) -1,",
        "c_x5.nii.gz has 2 channel(s)",
        "c_x6.nii.gz holds complex64 voxels",
        "c_x7.nii.gz is damaged or cut short",
        "c_x8.nii.gz is cut short",
        "c_x9.nii.gz is not a NIfTI file",
        "c_x10.nii.gz does not exist",
    ):
        assert problem in message
    assert not run.exists()


def test_a_refused_file_does_not_stay_in_memory():
    class Voxels:
        pass

    alive, counts = weakref.WeakSet(), []

    def check(number):
        alive.add(_voxels := Voxels())
        counts.append(len(alive))
        raise BadFiles(f"file {number} is bad")

    with pytest.raises(UsageError, match="50 files"):
        check_all(range(50), check, "files", threads=1)
    assert max(counts) == 1


@pytest.mark.parametrize(("unit", "step"), [("unknown", 2), ("micron", 2000), ("meter", 0.002), ("meter", 2)])
def test_the_spacing_is_in_millimetres(tmp_path, unit, step):
    image = nibabel.Nifti1Image(cubes(0)[0], np.diag([step, step, step / 2, 1]))
    image.header.set_xyzt_units(unit, "sec")
    nibabel.save(image, tmp_path / "scan.nii")
    assert read_volume(tmp_path / "scan.nii").spacing == pytest.approx((2, 2, 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": {"1": "a", "2": "b"}}, '"labels" has no entry for the value 0'),
        ({"labels": {"background": 0, "a": 1, "b": 1}}, "a whole number of its own"),
        ({"labels": {"background": 0, "whole": [1, 2]}}, "training on regions is not supported"),
        ({"labels": {"background": 0, "a": 1, "ignore": 2}}, '"ignore" label'),
        ({"labels": {"0": "a"}}, "List the background and"),
        ({"modality": None}, '"modality" is missing'),
        ({"training": ["a.nii"]}, '"training" must list'),
        ({"test": "a.nii"}, '"test" must list'),
        ({"training": [{"image": f"{side}/a.nii", "label": "l.nii"} for side in "xy"]}, "more than one image named a"),
    ],
)
def test_a_wrong_description_is_named(task, tmp_path, change, message):
    (tmp_path / "dataset.json").write_text(json.dumps({**json.loads((task / "dataset.json").read_text()), **change}))
    with pytest.raises(UsageError, match=message):
        read_task(tmp_path)


def test_a_class_may_lack_a_name(task, tmp_path):
    description = {**json.loads((task / "dataset.json").read_text()), "labels": {"0": "background", "1": None}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    assert read_task(tmp_path).class_names == ("background", "")


@pytest.mark.slow
def test_a_changed_label_is_other_data_and_a_lost_cache_is_not(segmenter_run, task, tmp_path):
    moved = shutil.copytree(task, tmp_path / task.name)
    flags = tiny_nnunet(
        moved, segmenter_run, "--resume-training", "--epochs=61", "--skip_eval=60", f"--cache_dir={tmp_path}/c"
    )
    flags.append("--steps_per_epoch=2")
    assert "Guarantee: exact" in cli(*flags).stderr
    for path in (tmp_path / "c").glob("*/*_x.npy"):
        path.write_bytes(path.read_bytes()[:200])
    assert "Guarantee: exact" in cli(*flags, "--epochs=62").stderr
    save(moved / "labelsTr" / "c_x1.nii.gz", np.minimum(cubes(1)[1], 1))
    assert "has other content" in refusal(*flags, "--epochs=63")


def predict(run, source, target):
    return ["nnunet", f"--model_dir={run}", f"--predict_dir={source}", f"--output_dir={target}"]


@pytest.mark.slow
def test_a_task_in_another_orientation_is_turned_for_the_network(segmenter_run, tmp_path):
    run, expected = segmenter_run, dice_table(segmenter_run)
    task = write_task(tmp_path / "task", affine=TURNED, make=lambda number: tuple(map(turn, cubes(number))))
    cli("nnunet", f"--results={run}", f"--data={task}", "--exec_mode=evaluate", f"--output_dir={tmp_path}/scores")
    assert dice_table(tmp_path / "scores") == expected

    folder, scan = run / "preds_task_11_dim_3_fold_0_fp32", task / "imagesTr" / "c_x3.nii.gz"
    cli("nnunet", f"--results={run}", f"--data={task}", "--exec_mode=predict", "--save_preds")
    saved = contents(folder)
    cli(*predict(run, scan, tmp_path / "masks"), "--save_preds")
    mask = voxels_of(tmp_path / "masks" / scan.name)
    assert (contents(folder), np.load(folder / "c_x3.npy").argmax(axis=0).T.tolist()) == (saved, mask.tolist())
    assert contents(tmp_path / "masks")["c_x3.npy"] == saved["c_x3.npy"]
    assert dice(mask == 1, turn(cubes(3)[1]) == 1) > 0.8


@pytest.mark.slow
def test_new_files_get_masks_that_lie_on_them(segmenter_run, tmp_path):
    for name in ("history.jsonl", "hparams.json"):  # The training data is gone.
        (segmenter_run / name).write_text((segmenter_run / name).read_text().replace("Task11_Cubes", "gone"))
    source, target, (image, labels) = tmp_path / "new scans", tmp_path / "masks", cubes(77)

    def enlarge(array):
        return np.pad(array.repeat(2, axis=0), [(3, 1), (0, 2), (1, 0)])

    oblique = np.array([[0.5, 0.05, 0, 9], [-0.025, 1, 0, 8], [0, 0, 1, 7], [0, 0, 0, 1]])
    holed = image.copy()
    holed[0, 0, :3] = np.nan
    files = {
        "plain.nii.gz": (image, AFFINE, labels),
        "turned.v2.nii": (turn(image * 1e4).astype(">f4"), TURNED, turn(labels)),
        "finer.nii.gz": (enlarge(image).astype(np.int16), oblique, enlarge(labels)),
        "holed.nii.gz": (holed[..., None], AFFINE, labels[..., None]),
        "blank.nii.gz": (np.zeros((4, 5, 7), np.uint8), np.diag([1, 3, 2, 1]), None),
    }
    for name, (voxels, affine, _) in files.items():
        save(source / name, voxels, affine, nibabel.Nifti2Image if "v2" in name else nibabel.Nifti1Image)
    (source / "._plain.nii.gz").write_bytes(b"\0\5\26\7")
    before = contents(segmenter_run)
    done = cli(*predict(segmenter_run, source, target))
    assert "holed: voxels that are NaN" in done.stderr
    assert (done.stdout, contents(segmenter_run), len(contents(target))) == ("", before, 10)

    for name, (voxels, _, truth) in files.items():
        mask, scan = nibabel.load(target / name), nibabel.load(source / name)
        assert (type(mask), mask.shape, mask.get_data_dtype()) == (type(scan), voxels.shape, np.uint8)
        assert np.array_equal(mask.affine, scan.affine)
        assert truth is None or min(dice(voxels_of(target / name) == n, truth == n) for n in (1, 2)) > 0.8, name
    assert np.array_equal(voxels_of(target / "turned.v2.nii"), turn(voxels_of(target / "plain.nii.gz")))
    colours = {colour for _, colour in Image.open(target / "plain.png").getcolors(2**24)}
    assert {(0xE6, 0x9F, 0), (0x56, 0xB4, 0xE9)} <= colours

    first = contents(target)
    cli(*predict(segmenter_run, source / "plain.nii.gz", target))
    assert contents(target) == first
    save(tmp_path / "truth" / "plain.nii", labels)
    for path in target.glob("[!p]*"):
        path.unlink()
    scored = cli("score", "masks", f"--preds={target}", f"--lbls={tmp_path}/truth").stdout
    assert float(scored.split()[5]) == round(dice(voxels_of(target / "plain.nii.gz") == 1, labels == 1), 4)

    mask = nibabel.load(target / "plain.nii.gz")
    nibabel.save(nibabel.Nifti1Image(labels * 0, None, mask.header), target / "plain.nii.gz")
    assert "was edited since" in refusal(*predict(segmenter_run, source, target))


def test_prediction_replaces_nothing_of_the_user_s_and_lists_all_bad_files(segmenter, task, tmp_path):
    run, before = segmenter[0], contents(task)
    assert "holds the input" in refusal(*predict(run, task / "imagesTr", task / "imagesTr"))
    assert "not from an earlier prediction" in refusal(*predict(run, task / "imagesTr", task / "labelsTr"))
    assert f"Try {task / 'imagesTs'}" in refusal(*predict(run, task, tmp_path / "out"))
    assert contents(task) == before

    save(tmp_path / "in" / "good.nii", cubes(0)[0])
    save(tmp_path / "in" / "series.nii", np.ones((4, 5, 3, 20), np.int16))
    save(tmp_path / "in" / "vast.nii", cubes(0)[0], np.diag([1000, 1000, 1000, 1]))
    (tmp_path / "in" / "void.nii.gz").touch()
    message = refusal(*predict(run, tmp_path / "in", tmp_path / "out"))
    assert "series.nii has 20 channel(s) (4x5x3x20), and the network takes 1" in message
    assert "vast.nii has voxels of 1000x1000x1000 mm by its header" in message
    assert "void.nii.gz is empty" in message
    assert not (tmp_path / "out").exists()
