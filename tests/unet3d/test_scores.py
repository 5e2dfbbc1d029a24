"""The reported Dice is that of the written mask, and no evaluation or prediction replaces a run's own results."""

import csv
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from support.command_line import cli, contents, history, refusal
from support.tiny_volumes import cubes, dice_table, logged, save, tiny_nnunet, voxels_of, write_task

from estimator_harness import Params
from unet3d.dice import dice, dice_by_class, means_over_cases


def odd_case(number):
    """A case with finer voxels than the plan's, and with labelled voxels that the crop leaves out."""
    image, labels = (np.pad(array.repeat(2, axis=0)[:, :, :7], 2) for array in cubes(number + 30))
    labels[:2, :9] = 1
    return image, labels


@pytest.mark.slow
@pytest.mark.parametrize("prepared_patch", [None, "8,8,8", "16,24,16"], ids=["raw", "prepared", "larger_patch"])
def test_the_reported_dice_is_that_of_the_written_mask(segmenter_run, tmp_path, prepared_patch):
    data = task = write_task(tmp_path / "task", affine=np.diag([-0.5, 1, 1, 1]), make=odd_case)
    if prepared_patch:
        plan = ["--task=11", f"--patch_size={prepared_patch}", "--spacings=1,1,1", "--orientation=RAS"]
        plan += ["--crop=nonzero", "--channel_scaling=z_score_nonzero"]
        cli("prepare", "decathlon", "-i", task, "-o", data := tmp_path / "prepared", *plan)
    out = tmp_path / "out"
    flags = ["nnunet", f"--results={segmenter_run}", f"--output_dir={out}", "--tta"]
    cli(*flags, f"--data={data}", "--exec_mode=evaluate", "--save_preds")
    cli(*flags, f"--predict_dir={task}/imagesTr")
    for row in dice_table(out):
        mask, labels = (voxels_of(folder / f"{row['case']}.nii.gz") for folder in (out, task / "labelsTr"))
        assert np.array_equal(np.load(out / f"{row['case']}.npy").argmax(axis=0).T, mask)
        expected = [dice(mask == number, labels == number) for number in (1, 2)]
        assert [float(row[name]) for name in ("bright_cube", "dark_cube")] == pytest.approx(expected, abs=1e-6)
        assert 0.2 < expected[0] < 0.7
    if prepared_patch == "16,24,16":  # The log's figure is of the stored arrays, whose wide padding lowers it.
        return
    # The original's log keeps the original's figure, which does not see the lost voxels.
    reported = np.mean([float(row["mean_dice"]) for row in dice_table(out)])
    assert logged(segmenter_run / "dllogger.json")[-1][1]["eval_dice_nobg"] > reported + 0.1


def test_an_empty_prediction_earns_nothing_from_empty_labels(tmp_path):
    labels = {"=1+1": np.array([0, 1]), **{f"empty{number}": np.array([0, 0]) for number in range(4)}}
    cases = SimpleNamespace(validation=[SimpleNamespace(name=name) for name in labels])
    params = Params(cases=cases, step=1, output_dir=str(tmp_path), model_dir=None, eval_only=True)

    def score(case):
        scores = [dice_by_class(np.zeros(2), labels[case.name], 3, if_both_empty)[1:] for if_both_empty in (np.nan, 1)]
        return dict(zip(("lesion", "never_seen"), scores[0], strict=True)), scores[1]

    results = means_over_cases(params, score, ["lesion", "never_seen"], spread=None)
    assert (results["mean_dice"], results["lesion"], results["original_dice"]) == (0, 0, [0.8, 1])
    assert np.isnan(results["never_seen"])
    table = list(csv.reader((tmp_path / "dice_per_case.csv").read_text().splitlines()))
    assert table[1:3] == [["'=1+1", "1", "0.000000", "nan"], ["empty0", "1", "nan", "nan"]]


def test_score_masks_leaves_out_a_class_that_mask_and_label_lack(tmp_path):
    for number in range(5):
        save(tmp_path / "masks" / f"c{number}_0000.nii", np.zeros((4, 4, 4), np.uint8))
        save(tmp_path / "labels" / f"c{number}.nii", np.full((4, 4, 4), number == 0, np.uint8))
    scored = cli("score", "masks", f"--preds={tmp_path}/masks", f"--lbls={tmp_path}/labels")
    assert scored.stdout == "mean dice: 0.0 - L1 0.0\n"


def test_other_data_never_replaces_the_run_s_table_or_predictions(segmenter_run, tmp_path):
    run, flags = segmenter_run, ["nnunet", f"--results={segmenter_run}"]
    other = write_task(tmp_path / "Task11_Cubes", make=odd_case, tests=2)
    save(other / "imagesTs" / "new0.nii.gz", cubes(99)[0])
    cli(*flags, "--exec_mode=predict", "--save_preds")
    before = contents(run)
    said = cli(*flags, f"--data={other}", "--eval_only").stderr
    cli(*flags, f"--data={other}", "--exec_mode=predict", "--save_preds")
    assert [name for name, content in before.items() if contents(run)[name] != content] == ["dllogger.json"]
    (further,) = (run / "further_results").iterdir()
    assert str(further / "dice_per_case.csv") in said
    assert dice_table(further) != dice_table(run)
    assert len({path.read_bytes() for path in run.glob("preds_*/new0.npy")}) == 2

    np.save(tmp_path / "new1.npy", np.zeros(1))
    assert "not known as an earlier prediction" in refusal(*flags, "--exec_mode=predict", f"--output_dir={tmp_path}")
    another = shutil.copytree(run, tmp_path / "another")
    assert "holds another run" in refusal(*flags, "--eval_only", f"--output_dir={another}")
    assert "this launch makes neither" in refusal(*flags, f"--data={other}", f"--output_dir={tmp_path}")


def test_validation_cases_that_are_training_cases_are_counted_and_refused(task, tmp_path, run):
    copy = shutil.copytree(task, tmp_path / task.name)
    shutil.copy(copy / "imagesTr" / "c_x0.nii.gz", copy / "imagesTr" / "c_x3.nii.gz")
    flags = tiny_nnunet(copy, run, "--epochs=1")
    assert "1 of the 2 validation cases (c_x3) have the same image" in refusal(*flags)
    assert not run.exists()
    cli(*flags, "--allow_validation_overlap")
    assert history(run)[0]["data_details"]["validation_overlap"] == 1
