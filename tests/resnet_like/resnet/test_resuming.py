"""Tests a second `resnet` launch in the same run folder."""

import json
import shutil
import signal

import pytest
from support.command_line import (
    FOUR_EPOCHS,
    SUPPORT,
    cli,
    contents,
    differing_weights,
    refusal,
    rows,
    saved_steps,
    tiny_resnet,
    weights,
)


def test_a_finished_run_trains_nothing_and_changes_only_its_history(trained, shards):
    before = contents(trained)
    assert "Nothing left to train" in cli(*tiny_resnet(shards, trained), *FOUR_EPOCHS).stderr
    # This launch imports the tests' own module too, which is then stored.
    after = {name: data for name, data in contents(trained).items() if name in before or "stored_code" not in name}
    assert after.pop("history.jsonl").startswith(before.pop("history.jsonl"))
    assert after == before


def killed(shards, run, *flags, after, when_saved):
    env = {"KILL_AFTER": str(after), "KILL_WHEN_SAVED": str(when_saved)}
    cli(*tiny_resnet(shards, run, SUPPORT / "workloads" / "dying_resnet.py"), *flags, env=env, status=-signal.SIGKILL)
    assert saved_steps(run)[-1] == when_saved


@pytest.mark.slow
def test_a_kill_inside_a_cycle_ends_and_evaluates_where_an_unbroken_run_does(finished, shards, run):
    flags = [*FOUR_EPOCHS, "--epochs_between_evals=4", "--save_summary_steps=1"]
    killed(shards, run, *flags, after=27, when_saved=24)
    assert rows(run, "train")[-1]["step"] > 24
    assert "Resuming from step 24" in cli(*tiny_resnet(shards, run), *flags).stderr
    assert rows(run, "eval") == rows(finished[0], "eval")[-1:]
    assert [row["step"] for row in rows(run, "train")] == list(range(1, 33))
    assert not differing_weights(run, finished[0])


@pytest.mark.slow
def test_kills_inside_epochs_continue_the_same_data(finished, shards, run):
    flags = [*FOUR_EPOCHS, "--save_checkpoints_epochs=0.5"]
    killed(shards, run, *flags, after=6, when_saved=4)
    killed(shards, run, *flags, after=22, when_saved=20)
    cli(*tiny_resnet(shards, run), *flags)
    assert rows(run, "eval") == rows(finished[0], "eval")
    assert not differing_weights(run, finished[0])


def test_a_kill_just_after_the_last_save_still_gets_its_evaluation_and_state_file(finished, trained, shards):
    lines = (trained / "metrics.jsonl").read_text().splitlines(keepends=True)
    (trained / "metrics.jsonl").write_text("".join(lines[:-1]))
    (trained / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-24"\n')
    shutil.rmtree(trained / "periodical")
    cli(*tiny_resnet(shards, trained), *FOUR_EPOCHS)
    assert rows(trained, "eval") == rows(finished[0], "eval")
    assert (saved_steps(trained / "periodical"), weights(trained)["global_step"]) == ([32], 32)


@pytest.mark.slow
def test_max_train_steps_is_a_total_and_leaves_evaluation_and_schedule_whole(finished, shards, run):
    for _ in range(2):
        cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--max_train_steps=1")
        assert saved_steps(run) == [0, 1]
    whole = json.loads(cli(*tiny_resnet(shards, run), "--eval_only", "--batch_size=10").stdout)
    assert rows(run, "eval") == [pytest.approx(whole, abs=1e-4)]
    cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--max_train_steps=")
    assert not differing_weights(run, finished[0])
    # Running values start again with each cycle, so the extra one at step 1 leaves no trace in later cycles.
    assert [row["train_ece"] for row in rows(run, "train")[-3:]] == [
        row["train_ece"] for row in rows(finished[0], "train")[-3:]
    ]


@pytest.mark.parametrize(
    "flags",
    [["--allow_changes=num_classes", "--train_epochs=5"], ["--eval_only"], ["--export_only", "--export_dir=out"]],
)
def test_a_checkpoint_of_another_network_is_refused_with_nothing_written(trained, shards, tmp_path, flags):
    before = contents(tmp_path)
    message = refusal(*tiny_resnet(shards, trained), "--num_classes=5", *flags, cwd=tmp_path)
    assert "resnet_model/dense/bias is [4] there and [5] here" in message
    assert contents(tmp_path) == before


def test_a_missing_checkpoint_does_not_restart_the_run(trained, shards):
    for path in trained.glob("model.ckpt-*"):
        path.unlink()
    message = refusal(*tiny_resnet(shards, trained))
    assert "none of its model.ckpt" in message
    assert "/model.ckpt-32.* into it" in message


@pytest.mark.slow
def test_resnet_compiles_with_xla_and_resumes_exactly(shards, run, tmp_path):
    for folder, steps in ((run, 1), (run, 2), (tmp_path / "unbroken", 2)):
        cli(*tiny_resnet(shards, folder), "--use_xla", f"--max_train_steps={steps}")
    assert not differing_weights(run, tmp_path / "unbroken")
