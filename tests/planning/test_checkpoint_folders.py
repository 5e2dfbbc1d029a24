"""Runs whose checkpoints have a folder of their own, and which start afresh once they have finished."""

import json
import shlex
import signal

import pytest
from support.command_line import Launched, cli, contents, differing_weights, history, hparams, refusal, saved_steps
from support.tiny_volumes import LEARNING, tiny_nnunet

LOCK = ".estimator-harness.lock"


def shown(run):
    return json.loads(cli("audit", "show", run, "--json").stdout)


@pytest.mark.slow
def test_starting_afresh_keeps_the_old_run_whole_and_resumable(segmenter_run, task):
    run = segmenter_run
    (run / "ckpt" / "notes.txt").write_text("mine")
    before = contents(run)
    assert "after the old run has moved" in cli(*tiny_nnunet(task, run, "--epochs=1", "--dry_run")).stdout
    assert contents(run) == before

    cli(*tiny_nnunet(task, run, "--epochs=1", "--seed=2", "--fold=1"))
    (shelf,) = (run / "previous").iterdir()
    stayed = {name: before.pop(name) for name in ("ckpt/notes.txt", LOCK, f"ckpt/{LOCK}")}
    assert contents(shelf) == before
    assert contents(run).items() >= stayed.items()
    assert (len(history(run)), hparams(run)["seed"], saved_steps(run / "ckpt" / "best")) == (1, 2, [2])
    assert [each["step"] for each in json.loads(cli("audit", "list", run, "--json").stdout)] == [2, 120]
    assert "Nothing left to train" in cli(*tiny_nnunet(task, shelf, *LEARNING, "--resume-training")).stderr

    cli(*tiny_nnunet(task, run, "--epochs=2", "--clean"))
    assert (list((run / "previous").iterdir()), saved_steps(run / "ckpt")) == ([shelf], [2, 4])


@pytest.mark.slow
def test_checkpoints_outside_the_run_stay_tied_to_their_record(task, tmp_path, run):
    def train(fold, folder, *flags, results=run):
        return tiny_nnunet(task, results, "--epochs=1", f"--fold={fold}", f"--ckpt-dir={tmp_path / folder}", *flags)

    cli(*train(0, "a"))
    cli(*train(1, "b"))
    cli(*train(2, "b"))
    first, second = sorted((run / "previous").iterdir())
    (moved,) = (tmp_path / "b" / "previous").iterdir()
    for folder, owner in ((tmp_path / "a", first), (moved, second), (tmp_path / "b", run)):
        assert shown(folder)["run"] == str(owner)
        assert shown(owner)["best"]["checkpoint"] == str(folder / "best" / "model.ckpt-2")

    assert f"belong to the run in {first}" in refusal(*train(0, "a", "--resume-training"))
    assert "--seed: 1 -> 5" in refusal(*train(2, "b", "--seed=5", "--resume-training", results=tmp_path / "new"))
    cli(*tiny_nnunet(task, run, "--epochs=2", "--fold=2", "--resume-training"))
    assert saved_steps(tmp_path / "b") == [2, 4]


@pytest.mark.slow
def test_another_run_s_checkpoints_are_neither_deleted_nor_written_to_while_it_lives(segmenter_run, task, tmp_path):
    before = contents(segmenter_run)
    intruder = tiny_nnunet(task, tmp_path / "other", "--epochs=1", f"--ckpt-dir={segmenter_run}/ckpt")
    assert f"belong to another run, in {segmenter_run}" in refusal(*intruder, "--clean")
    assert contents(segmenter_run) == before
    with Launched(*tiny_nnunet(task, segmenter_run, "--resume-training", "--steps_per_epoch=99999")) as launched:
        launched.until(lambda: len(history(segmenter_run)) == 2)
        assert f"The checkpoint folder {segmenter_run}/ckpt is in use" in refusal(*intruder)
    assert saved_steps(segmenter_run / "ckpt") == [90, 120]


@pytest.mark.slow
def test_the_command_for_continuing_resumes_and_skips_a_damaged_checkpoint(segmenter, task, run):
    with Launched(*tiny_nnunet(task, run, *LEARNING)) as launched:
        launched.until(lambda: (run / "ckpt" / "model.ckpt-30.index").exists())
        launched.signal(signal.SIGTERM)
        words = shlex.split(launched.wait(75).stderr.splitlines()[-1])[1:]
    assert words[-1] == "--resume_training"
    (run / "ckpt" / f"model.ckpt-{saved_steps(run / 'ckpt')[-1]}.index").write_bytes(b"cut")
    assert f"It goes to {run / 'ckpt' / 'damaged'}" in cli(*words).stderr
    assert not differing_weights(run / "ckpt", segmenter[0] / "ckpt")


@pytest.mark.slow
def test_a_replay_gives_the_same_weights(segmenter, run):
    cli("nnunet", f"--hparams_from={segmenter[0]}", f"--results={run}")
    assert not differing_weights(run / "ckpt", segmenter[0] / "ckpt")
