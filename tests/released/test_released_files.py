"""Today's code opens, evaluates and resumes what the release wrote."""

import re

import pytest
from released.archives import unpack
from support.command_line import cli, history, hparams, program, rows, saved_steps, tiny_resnet
from support.tiny_volumes import tiny_nnunet

from estimator_harness import main


def audited(run, capsys):
    assert main(["audit", "show", str(run)]) == 0
    return capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "checkpoints", "steps"),
    [("resnet", ".", 8), ("efficientnet", ".", 8), ("nnunet", "ckpt", 4), ("unet3d", "model_checkpoint", 4)],
)
def test_a_run_opens_and_resumes(tmp_path, capsys, name, checkpoints, steps):
    words, run = unpack(name, tmp_path), tmp_path / "run"
    flags, lines = hparams(run), (run / "history.jsonl").read_text()
    assert name in audited(run, capsys)
    assert f"Resuming from step {steps // 2} of {steps}" in cli(*words, cwd=tmp_path).stderr
    assert saved_steps(run / checkpoints)[-1] == steps
    assert (run / "history.jsonl").read_text().startswith(lines)
    assert [change for change in history(run)[-1]["changes"] if change["kind"] != "free"] == []
    assert history(run)[-1]["guarantee"] == "same data"
    assert hparams(run)["keep_checkpoint_max"] == flags["keep_checkpoint_max"]
    assert name in audited(run, capsys)


@pytest.mark.parametrize(
    ("name", "metric", "printed_as"),
    [("resnet", "loss", '"loss":'), ("efficientnet", "loss", "eval_loss :"), ("nnunet", "mean_dice", "dice_nobg :")],
)
def test_a_run_evaluates_to_the_figure_that_it_recorded(tmp_path, name, metric, printed_as):
    words = unpack(name, tmp_path)
    (recorded,) = rows(tmp_path / "run", "eval")
    printed = re.search(rf"{printed_as} ([\d.]+)", cli(*words, "--eval_only", cwd=tmp_path).stdout)
    assert float(printed[1]) == pytest.approx(recorded[metric], abs=1e-3)


@pytest.mark.slow
def test_a_script_s_run_opens_and_resumes(tmp_path, capsys):
    words, run = unpack("script", tmp_path), tmp_path / "run"
    assert "train.py" in audited(run, capsys)
    program(*words, cwd=tmp_path)
    assert (history(run)[-1]["first_step"], history(run)[-1]["changes"], saved_steps(run)[-1]) == (3, [], 6)


@pytest.mark.slow
def test_prepared_volumes_train_and_their_subfolders_are_predicted(tmp_path):
    unpack("decathlon", tmp_path)
    prepared, run = tmp_path / "prepared" / "11_3d_tf2", tmp_path / "run"
    cli(*tiny_nnunet(prepared, run, "--epochs=1", "--optimizer=sgd"))
    for subfolder in ("val", "test"):
        cli(*tiny_nnunet(prepared / subfolder, run, "--exec_mode=predict", "--save_preds"))
    assert sorted(path.stem for path in run.glob("preds_*/*.npy")) == ["c_x3", "c_x5", "new0", "new1"]


def test_prepared_shards_train(tmp_path, run):
    unpack("shards", tmp_path)
    done = cli(*tiny_resnet(tmp_path / "prepared", run), "--max_train_steps=1")
    assert "Found 32 train and 10 validation images in 4 classes" in done.stderr


def test_prepared_records_are_scored(tmp_path, run):
    unpack("brats", tmp_path)
    network = ["--input_shape=32,32,32", "--base_channels=1", "--num_folds=3"]
    words = ["unet3d", f"--data_dir={tmp_path / 'prepared'}", f"--model_dir={run}", *network]
    assert "whole_tumor" in cli(*words, "--exec_mode=evaluate", "--benchmark").stdout
