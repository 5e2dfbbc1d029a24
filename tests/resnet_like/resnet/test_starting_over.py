"""Tests `--clean` and warm starts with `resnet`."""

import numpy as np
import pytest
from support.command_line import (
    cli,
    contents,
    evaluated_steps,
    history,
    hparams,
    refusal,
    saved_steps,
    tiny_resnet,
    weights,
)


@pytest.mark.slow
def test_clean_deletes_only_the_run_and_then_records_the_new_one(trained, shards):
    mine = {"notes.txt": b"a", "best/notes.txt": b"b", "model.ckpt-32.backup": b"c"}
    for name, content in mine.items():
        (trained / name).write_bytes(content)
    cli(*tiny_resnet(shards, trained), "--clean", "--max_train_steps=2", "--resnet_size=20")
    assert (saved_steps(trained), saved_steps(trained / "best"), saved_steps(trained / "periodical")) == (
        [0, 2],
        [2],
        [2],
    )
    assert (evaluated_steps(trained), hparams(trained)["resnet_size"]) == ([2], "20")
    assert len(list(trained.rglob("events.*"))) == 3
    assert [line["flags"]["resnet_size"] for line in history(trained)] == ["20"]
    assert mine.items() <= contents(trained).items()


@pytest.mark.parametrize(
    "flags",
    [
        ["--eval_only"],
        ["--export_only", "--export_dir=out"],
        ["--train_epochs=0"],
        ["--benchmark"],
        ["--batch_size=64"],
        ["--data_dir=absent"],
        ["--pretrained_model_checkpoint_path=run 1/best"],
    ],
)
def test_clean_deletes_nothing_if_the_launch_is_refused(trained, shards, tmp_path, flags):
    before = contents(tmp_path)
    refusal(*tiny_resnet(shards, trained), "--clean", *flags, cwd=tmp_path)
    assert contents(tmp_path) == before


def test_clean_refuses_a_folder_that_is_not_a_run_and_the_default_one(shards, tmp_path):
    (tmp_path / "thesis.tex").touch()
    assert "is not a run folder" in refusal(*tiny_resnet(shards, tmp_path), "--clean")
    assert "default folder" in refusal("resnet", "--clean", f"--data_dir={tmp_path / 'absent'}")


@pytest.mark.slow
@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_warm_start_loads_all_but_the_classifier_before_the_first_save(finished, shards, run, is_legacy):
    flags = [f"--pmcp={finished[0]}", "--num_classes=7", f"--legacy_quirks={is_legacy}"]
    cli(*tiny_resnet(shards, run), *flags, "--max_train_steps=1")
    source, start = weights(finished[0]), weights(run / "model.ckpt-0")
    loaded = {name for name in start if np.array_equal(start[name], source[name])}
    fresh = ("dense", "Momentum", "global_step", *["moving"] * is_legacy)
    assert loaded == {name for name in start if not any(word in name for word in fresh)}
    assert "Loaded" not in cli(*tiny_resnet(shards, run), *flags, "--pmcp=gone", "--max_train_steps=2").stderr


@pytest.mark.slow
def test_a_warm_start_that_cannot_work_is_refused(finished, shards, run):
    assert "does not fit" in refusal(*tiny_resnet(shards, run), f"--pmcp={finished[0]}", "--resnet_size=20")
    assert "--pretrained_model_checkpoint_path=gone" in refusal(*tiny_resnet(shards, run), "--pmcp=gone")
    assert not run.exists()
