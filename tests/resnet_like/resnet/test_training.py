"""Tests what an uninterrupted `resnet` run does, prints and writes."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import (
    FOUR_EPOCHS,
    PROGRAM,
    cli,
    differing_weights,
    environment,
    evaluated_steps,
    events,
    hparams,
    rows,
    saved_steps,
    tiny_resnet,
    weights,
)


def test_checkpoints_and_their_copies(finished):
    run, _ = finished
    accuracies = {row["step"]: row["accuracy"] for row in rows(run, "eval")}
    assert list(accuracies) == saved_steps(run / "periodical") == [8, 16, 24, 32]
    assert saved_steps(run) == [16, 24, 32]
    assert tf.train.latest_checkpoint(str(run)) == str(run / "model.ckpt-32")
    best = sorted(sorted(accuracies, key=accuracies.get, reverse=True)[:2])
    assert saved_steps(run / "best") == best
    assert json.loads((run / "best/best_checkpoints").read_text()) == {f"model.ckpt-{s}": accuracies[s] for s in best}
    assert not differing_weights(run / "periodical" / "model.ckpt-24", run / "model.ckpt-24")


def test_a_checkpoint_holds_the_variables_their_slots_and_the_step(finished):
    names = set(weights(finished[0]))
    network = {name for name in names if re.fullmatch(r"resnet_model/\w+/\w+", name)}
    assert names == network | {f"{name}/Momentum" for name in network if "moving" not in name} | {"global_step"}


def test_hparams_are_flat_sorted_typed_and_by_long_name(finished):
    recorded = hparams(finished[0])
    assert list(recorded) == sorted(recorded)
    wanted = {"base_learning_rate": 0.05, "piecewise_lr_boundary_epochs": [1, 2], "resnet_size": "8", "num_classes": 4}
    assert {name: recorded[name] for name in wanted} == wanted
    assert not {"blr", "logtostderr", "help"} & set(recorded)


def test_rows_and_summaries(finished):
    run, _ = finished
    train = rows(run, "train")
    assert [row["step"] for row in train] == [1, 8, 16, 24, 32]
    for row in train:
        assert row["examples_per_second"] > 0
        assert row["loss"] == pytest.approx(row["cross_entropy"] + row["l2_loss"])
        assert row["learning_rate"] == pytest.approx(0.025 * (1 + np.cos(np.pi * (row["step"] - 1) / 32)))
    assert {value.tag for event in events(run) for value in event.summary.value} == {
        "_hparams_/session_start_info",
        *(
            "loss",
            "cross_entropy_1",
            "l2_loss",
            "learning_rate_1",
            "dropblock_kp_1",
            "sup/pred_prob",
            "global_step/sec",
        ),
        *(
            "train_accuracy_1",
            "train_ece_1",
            "image/image/0",
            "image/image/1",
            "image/image/2",
        ),
    }
    last = {value.tag: value.simple_value for value in events(run / "eval")[-1].summary.value}
    assert {"step": 32, "split": "eval", **last} == pytest.approx(rows(run, "eval")[-1])
    assert set(last) == {"accuracy", "ece", "loss"}


@pytest.mark.slow
def test_the_graph_is_written_only_when_asked_for(finished, shards, run):
    cli(*tiny_resnet(shards, run), "--max_train_steps=1", "--save_graph")
    for folder, is_expected in ((finished[0], False), (run, True)):
        assert (folder / "graph.pbtxt").exists() == is_expected
        assert any(event.graph_def or event.meta_graph_def for event in events(folder)) == is_expected


def test_a_pipe_gets_plain_lines_and_none_of_tensorflow_s(finished):
    run, done = finished
    for line in done.stderr.splitlines():
        assert re.fullmatch(r"(Found|Starting|Trained|epoch \d/4  (step|accuracy) |  [a-z]+  )[ -~]*", line)
    assert str(run / "model.ckpt-32") in done.stderr
    logged = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} I: cross_entropy = \S+, learning_rate = \S+, train_accuracy = .*"
    assert [bool(re.fullmatch(logged, line)) for line in done.stdout.splitlines()] == [True] * 5


@pytest.mark.slow
def test_every_epoch_runs_when_the_batch_does_not_divide_the_data(shards, run):
    cli(*tiny_resnet(shards, run), "--batch_size=13", "--train_epochs=5", "--lrdt=cosine", "--blr=1e-3")
    assert evaluated_steps(run) == saved_steps(run)[1:] == [2, 4, 7, 9, 12]
    assert rows(run, "train")[-1]["learning_rate"] == pytest.approx(5e-4 * (1 + np.cos(np.pi * 11 / 12)))


@pytest.mark.slow
def test_fine_evaluation_and_the_stop_threshold(shards, run):
    flags = ["--batch_size=16", "--train_epochs=6", "--epochs_between_evals=3", "--ratio_fine_eval=0.5"]
    cli(*tiny_resnet(shards, run), *flags, "--stop_threshold=0")
    assert evaluated_steps(run) == [6]
    cli(*tiny_resnet(shards, run), *flags, "--reset_flags=stop_threshold")
    assert evaluated_steps(run) == [6, 8, 10, 12]


@pytest.mark.slow
def test_a_loss_scale_keeps_the_checkpoint_s_names_and_values(finished, shards, run):
    cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--loss_scale=128", "--max_train_steps=8")
    scaled, plain = weights(run), weights(finished[0] / "periodical" / "model.ckpt-8")
    assert scaled.keys() == plain.keys()
    for name, value in plain.items():
        np.testing.assert_allclose(scaled[name], value, rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_a_closed_stdout_does_not_end_the_run(shards, run):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([PROGRAM, *tiny_resnet(shards, run), "--mts=2"], stdout=writer, env=environment(), check=True)
    assert evaluated_steps(run) == [2]
