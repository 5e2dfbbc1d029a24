"""The `resnet` command line, from the first step to the export."""

import json
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from as_a_user import (
    PROGRAM,
    TESTS,
    cli,
    contents,
    differing_weights,
    environment,
    evaluated_steps,
    events,
    hparams,
    refusal,
    rows,
    saved_steps,
    tiny_resnet,
    weights,
)
from tiny_data import jpeg

from resnet_like.data.geometry import parse_preprocessing_type
from resnet_like.data.preprocessing import for_evaluation

FOUR_EPOCHS = ["--train_epochs=4", "--lrdt=cosine", "--blr=0.05", "--num_best_ckpt_to_keep=2"]


@pytest.fixture(scope="module")
def finished(shards, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    return run, cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--keep_checkpoint_max=3", "--pwlrb=1,2")


@pytest.fixture
def trained(finished, run):
    """A copy of the finished run, in a folder that the test may change."""
    return shutil.copytree(finished[0], run)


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
        *("loss", "cross_entropy_1", "l2_loss", "learning_rate_1", "sup/pred_prob", "global_step/sec"),
        *(
            "train_accuracy_1",
            "train_accuracy_top_5_1",
            "train_ece_1",
            "image/image/0",
            "image/image/1",
            "image/image/2",
        ),
    }
    last = {value.tag: value.simple_value for value in events(run / "eval")[-1].summary.value}
    assert {"step": 32, "split": "eval", **last} == pytest.approx(rows(run, "eval")[-1])
    assert set(last) == {"accuracy", "accuracy_top_5", "ece", "loss"}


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


def test_a_finished_run_trains_nothing_and_changes_nothing(trained, shards):
    before = contents(trained)
    assert "Nothing left to train" in cli(*tiny_resnet(shards, trained), *FOUR_EPOCHS).stderr
    assert contents(trained) == before


def killed(shards, run, *flags, after, when_saved):
    env = {"KILL_AFTER": str(after), "KILL_WHEN_SAVED": str(when_saved)}
    cli(*tiny_resnet(shards, run, TESTS / "workloads" / "dying_resnet.py"), *flags, env=env, status=-signal.SIGKILL)
    assert saved_steps(run)[-1] == when_saved


def test_a_kill_inside_a_cycle_ends_and_evaluates_where_an_unbroken_run_does(finished, shards, run):
    flags = [*FOUR_EPOCHS, "--epochs_between_evals=4", "--save_summary_steps=1"]
    killed(shards, run, *flags, after=27, when_saved=24)
    assert rows(run, "train")[-1]["step"] > 24
    assert "Resuming from step 24" in cli(*tiny_resnet(shards, run), *flags).stderr
    assert rows(run, "eval") == rows(finished[0], "eval")[-1:]
    assert [row["step"] for row in rows(run, "train")] == list(range(1, 33))
    assert not differing_weights(run, finished[0])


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


def test_max_train_steps_is_a_total_and_leaves_evaluation_and_schedule_whole(finished, shards, run):
    for _ in range(2):
        cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--max_train_steps=1")
        assert saved_steps(run) == [0, 1]
    whole = json.loads(cli(*tiny_resnet(shards, run), "--eval_only", "--batch_size=10").stdout)
    assert rows(run, "eval") == [pytest.approx(whole, abs=1e-4)]
    cli(*tiny_resnet(shards, run), *FOUR_EPOCHS)
    assert not differing_weights(run, finished[0])
    # Running values start again with each cycle, so the extra one at step 1 leaves no trace in later cycles.
    assert [row["train_ece"] for row in rows(run, "train")[-3:]] == [
        row["train_ece"] for row in rows(finished[0], "train")[-3:]
    ]


def test_every_epoch_runs_when_the_batch_does_not_divide_the_data(shards, run):
    cli(*tiny_resnet(shards, run), "--batch_size=13", "--train_epochs=5", "--lrdt=cosine", "--blr=1e-3")
    assert evaluated_steps(run) == saved_steps(run)[1:] == [2, 4, 7, 9, 12]
    assert rows(run, "train")[-1]["learning_rate"] == pytest.approx(5e-4 * (1 + np.cos(np.pi * 11 / 12)))


def test_fine_evaluation_and_the_stop_threshold(shards, run):
    flags = ["--batch_size=16", "--train_epochs=6", "--epochs_between_evals=3", "--ratio_fine_eval=0.5"]
    cli(*tiny_resnet(shards, run), *flags, "--stop_threshold=0")
    assert evaluated_steps(run) == [6]
    cli(*tiny_resnet(shards, run), *flags)
    assert evaluated_steps(run) == [6, 8, 10, 12]


def test_a_loss_scale_keeps_the_checkpoint_s_names_and_values(finished, shards, run):
    cli(*tiny_resnet(shards, run), *FOUR_EPOCHS, "--loss_scale=128", "--max_train_steps=8")
    scaled, plain = weights(run), weights(finished[0] / "periodical" / "model.ckpt-8")
    assert scaled.keys() == plain.keys()
    for name, value in plain.items():
        np.testing.assert_allclose(scaled[name], value, rtol=1e-3, atol=1e-5)


def test_eval_only_prints_the_result_and_leaves_the_record(trained, shards, tmp_path):
    (tmp_path / "val").mkdir()
    shutil.copy(shards / "validation-00000-of-00001", tmp_path / "val")
    before = contents(trained)
    done = cli(*tiny_resnet(tmp_path / "val", trained), "--eval_only", "--quiet")
    assert (json.loads(done.stdout), done.stderr) == (rows(trained, "eval")[-1], "")
    assert contents(trained) == before


def test_eval_only_records_a_new_step_of_a_run_but_builds_no_run_in_best(trained, shards):
    (trained / "metrics.jsonl").unlink()
    best = contents(trained / "best")
    for folder in (trained, trained / "best"):
        cli(*tiny_resnet(shards, folder), "--eval_only", "--num_best_ckpt_to_keep=1")
    assert evaluated_steps(trained) == [32]
    assert contents(trained / "best") == best


def test_a_checkpoint_with_more_layers_is_not_evaluated_without_them(finished, shards, run):
    run.mkdir()
    values = {**weights(finished[0]), "resnet_model/se_block/seblock_dense_1/kernel": np.ones(2, np.float32)}
    prefix, slices = str(run / "model.ckpt-32"), [""] * len(values)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=list(values), shape_and_slices=slices, tensors=list(values.values()))
    assert "the network has no resnet_model/se_block" in refusal(*tiny_resnet(shards, run), "--eval_only")


def test_a_closed_stdout_does_not_end_the_run(shards, run):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([PROGRAM, *tiny_resnet(shards, run), "--mts=2"], stdout=writer, env=environment(), check=True)
    assert evaluated_steps(run) == [2]


def test_no_epochs_evaluates_a_bare_checkpoint_and_records_it(finished, shards, run):
    shutil.copytree(finished[0] / "periodical", run)
    cli(*tiny_resnet(shards, run), "--train_epochs=0")
    assert rows(run, "eval") == rows(finished[0], "eval")[-1:]
    assert (saved_steps(run / "best"), hparams(run)["train_epochs"]) == ([32], 0)


@pytest.mark.parametrize("flag", ["--eval_only", "--train_epochs=0", "--export_only"])
def test_nothing_is_evaluated_or_exported_without_a_checkpoint(shards, run, tmp_path, flag):
    assert "needs a checkpoint" in refusal(*tiny_resnet(shards, run), flag, f"--export_dir={tmp_path / 'out'}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", [["--train_epochs=5"], ["--eval_only"], ["--export_only", "--export_dir=out"]])
def test_a_checkpoint_of_another_network_is_refused_with_nothing_written(trained, shards, tmp_path, flags):
    before = contents(tmp_path)
    message = refusal(*tiny_resnet(shards, trained), "--num_classes=5", *flags, cwd=tmp_path)
    assert "resnet_model/dense/bias is [4] there and [5] here" in message
    assert contents(tmp_path) == before


def test_a_damaged_checkpoint_is_named_and_a_missing_one_does_not_restart_the_run(trained, shards):
    data = trained / "model.ckpt-32.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:-100])
    assert "model.ckpt-32 is damaged" in refusal(*tiny_resnet(shards, trained), "--train_epochs=5")
    for path in trained.glob("model.ckpt-*"):
        path.unlink()
    assert "none of its model.ckpt" in refusal(*tiny_resnet(shards, trained))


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
    assert len(list(trained.rglob("events.*"))) == 2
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


@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_warm_start_loads_all_but_the_classifier_before_the_first_save(finished, shards, run, is_legacy):
    flags = [f"--pmcp={finished[0]}", "--num_classes=7", f"--legacy_quirks={is_legacy}"]
    cli(*tiny_resnet(shards, run), *flags, "--max_train_steps=1")
    source, start = weights(finished[0]), weights(run / "model.ckpt-0")
    loaded = {name for name in start if np.array_equal(start[name], source[name])}
    fresh = ("dense", "Momentum", "global_step", *["moving"] * is_legacy)
    assert loaded == {name for name in start if not any(word in name for word in fresh)}
    assert "Loaded" not in cli(*tiny_resnet(shards, run), *flags, "--pmcp=gone", "--max_train_steps=2").stderr


def test_a_warm_start_that_cannot_work_is_refused(finished, shards, run):
    assert "does not fit" in refusal(*tiny_resnet(shards, run), f"--pmcp={finished[0]}", "--resnet_size=20")
    assert "--pretrained_model_checkpoint_path=gone" in refusal(*tiny_resnet(shards, run), "--pmcp=gone")
    assert not run.exists()


def test_both_exports_serve_what_was_evaluated(trained, shards, tmp_path):
    before = contents(trained)
    flags = [
        "--export_only",
        f"--export_dir={tmp_path / 'out'}",
        "--preprocessing_type=imagenet_032",
        "--val_batch_size=3",
    ]
    cli(*tiny_resnet(shards, trained), *flags)
    assert contents(trained) == before
    (binary,), (floats,) = (
        (tmp_path / "out/channels_last" / n).iterdir() for n in ("binary_input", "preprocessed_input")
    )
    models = [tf.saved_model.load(str(folder)) for folder in (binary, floats)]
    assert all(set(model.signatures) == {"serving_default", "predict"} for model in models)

    encoded = [jpeg(100 + index) for index in range(10)]
    images = tf.stack(
        [for_evaluation(one, parse_preprocessing_type("imagenet_032"), "INTEGER_ACCURATE") for one in encoded]
    )
    from_bytes = models[0].signatures["serving_default"](image_bytes=tf.constant(encoded))
    from_floats = models[1].signatures["serving_default"](input=images)
    np.testing.assert_allclose(from_bytes["probabilities"], from_floats["probabilities"], atol=1e-5)
    assert set(from_bytes) == {"classes", "probabilities", "probabilities_sigmoid"}
    accuracy = pytest.approx(rows(trained, "eval")[-1]["accuracy"])
    assert np.mean(from_bytes["classes"] == np.arange(10) % 4) == accuracy
    assert float((binary / "model_performance.txt").read_text().split()[-1]) == accuracy
    for folder in (binary, floats):
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            signature = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def["predict"]
        names = {tensor.name for tensor in (*signature.inputs.values(), *signature.outputs.values())}
        assert names == {"input_tensor:0", "ArgMax:0", "softmax_tensor:0", "sigmoid_tensor:0"}


def test_the_benchmark_reports_and_writes_nothing(trained, tmp_path):
    before = contents(tmp_path)
    flags = ["--use_synthetic_data", "--benchmark", "--benchmark_steps=6", "--benchmark_warmup_steps=2"]
    done = cli(*tiny_resnet("absent", trained), *flags, "--resnet_size=18", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (report["timed_steps"], report["warmup_steps"]) == (6, 2)
    assert report["examples_per_second"] == pytest.approx(4000 / report["latency_ms_mean"])
    assert 0 < report["latency_ms_p50"] <= report["latency_ms_p90"] <= report["latency_ms_p99"]
    assert contents(tmp_path) == before
    assert "nothing to time" in refusal(*tiny_resnet("absent", trained), *flags, "--max_train_steps=2")


def test_resnet_50_trains_on_synthetic_data_and_is_exported(run, tmp_path):
    flags = ["--synth", "--num_classes=3", "--batch_size=2", "--mts=2", "--preprocessing_type=imagenet_032"]
    cli("resnet", f"--model_dir={run}", *flags, f"--export_dir={tmp_path / 'out'}", "--data_format=channels_first")
    assert weights(run)["resnet_model/dense/kernel"].shape == (2048, 3)
    assert len(list(tmp_path.glob("out/channels_first/*/*/saved_model.pb"))) == 2
