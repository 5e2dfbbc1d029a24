"""Launches that find a damaged checkpoint or state file."""

import shutil

import pytest
from support.command_line import (
    TOY,
    contents,
    differing_weights,
    events,
    history,
    refusal,
    rows,
    saved_steps,
    toy,
    weights,
)
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

DATA, INDEX = ".data-00000-of-00001", ".index"


def truncate(path):
    path.write_bytes(path.read_bytes()[:-5])


def flip(path):
    content = bytearray(path.read_bytes())
    content[20] ^= 4
    path.write_bytes(content)


def remove(path):
    path.unlink()


@pytest.mark.parametrize("suffix", [DATA, INDEX])
@pytest.mark.parametrize("harm", [truncate, flip, remove])
def test_a_damaged_checkpoint_is_set_aside_and_the_run_ends_as_if_unbroken(unbroken, toy_run, harm, suffix):
    harm(toy_run / f"model.ckpt-10{suffix}")
    remains = {path.name: path.read_bytes() for path in toy_run.glob("model.ckpt-10.*")}
    done = toy(toy_run, "--quiet")
    assert f"Warning: {toy_run}/model.ckpt-10 is damaged" in done.stderr
    assert contents(toy_run / "damaged" / "launch-2") == remains
    assert [line["checkpoint"] for line in history(toy_run, "set_aside")] == ["model.ckpt-10"]
    assert (history(toy_run)[1]["first_step"], history(toy_run)[1]["guarantee"]) == (7, "exact")
    assert not differing_weights(toy_run, unbroken)
    assert rows(toy_run, "eval") == rows(unbroken, "eval")


def test_curves_do_not_double_back_after_going_back_past_two_checkpoints(unbroken, toy_run):
    for step in (7, 10):
        flip(toy_run / f"model.ckpt-{step}{DATA}")
    assert "Resuming from step 5" in toy(toy_run).stderr
    assert [event.step for event in events(toy_run / "eval") if event.summary.value] == [2, 5, 7, 10, 7, 10]
    for folder, split in ((toy_run, "train"), (toy_run / "eval", "eval")):
        wanted = [row["step"] for row in rows(unbroken, split)]
        assert [row["step"] for row in rows(toy_run, split)] == wanted
        assert [e.step for e in event_accumulator.EventAccumulator(str(folder)).Reload().Scalars("loss")] == wanted
        served = plugin_event_accumulator.EventAccumulator(str(folder)).Reload()
        assert [event.step for event in served.Tensors("loss")] == wanted


def test_with_no_good_checkpoint_the_launch_stops_and_moves_nothing(toy_run):
    for path in toy_run.glob(f"model.ckpt-*{DATA}"):
        flip(path)
    before = contents(toy_run)
    message = refusal(TOY, f"--model_dir={toy_run}")
    assert "Every checkpoint" in message
    assert f"Copy {toy_run}/best/model.ckpt-" in message
    assert contents(toy_run) == before


def test_a_reader_skips_a_damaged_checkpoint_and_leaves_it(unbroken, toy_run):
    truncate(toy_run / f"model.ckpt-10{DATA}")
    before = contents(toy_run)
    done = toy(toy_run, "--eval_only")
    assert '"step": 7' in done.stdout
    assert "model.ckpt-10 is damaged" in done.stderr
    assert contents(toy_run) == before


def test_a_damaged_warm_start_is_refused(toy_run, tmp_path):
    flip(toy_run / f"model.ckpt-10{DATA}")
    flags = [f"--model_dir={tmp_path / 'new'}", f"--start_from={toy_run}"]
    assert "model.ckpt-10 is damaged" in refusal(f"{TOY}:with_warm_start", *flags)


@pytest.mark.parametrize(
    "state",
    [
        None,
        b"",
        b"\xff\x00 garbage",
        b'model_checkpoint_path: "/gone/model.ckpt-2"\n',
        b'model_checkpoint_path: "x-99"',
    ],
)
def test_a_moved_folder_resumes_whatever_its_state_file_says(unbroken, toy_run, tmp_path, state):
    moved = shutil.move(toy_run, tmp_path / "elsewhere")
    for path in (*moved.glob("model.ckpt-10.*"), moved / "checkpoint"):
        path.unlink()
    if state is not None:
        (moved / "checkpoint").write_bytes(state)
    done = toy(moved)
    assert "Resuming from step 7" in done.stderr
    assert "Warning" not in done.stderr
    assert not differing_weights(moved, unbroken)


def test_a_checkpoint_that_was_being_written_is_no_damage(unbroken, toy_run):
    (toy_run / "model.ckpt-10.index").rename(toy_run / ".unfinished-model.ckpt-10.index")
    assert "Warning" not in toy(toy_run).stderr
    assert not [*toy_run.glob(".unfinished-*"), *toy_run.glob("damaged")]
    assert not differing_weights(toy_run, unbroken)


def test_retention_and_best_go_on_across_launches(unbroken, run):
    for epochs in (2, 4):
        toy(run, "--seed=0", "--keep_checkpoint_max=3", f"--epochs={epochs}")
    assert (saved_steps(run), weights(run)["global_step"]) == ([5, 7, 10], 10)
    assert contents(run / "best") == contents(unbroken / "best")
