"""Tests the Assemble-ResNet options through the command line, on ResNet-8."""

import csv
import json
import os
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import (
    cli,
    contents,
    differing_weights,
    events,
    history,
    hparams,
    refusal,
    rows,
    tiny_resnet,
    weights,
    write_weights,
)
from support.tiny_data import CLASSES, jpeg, write_shards

from estimator_harness import UsageError
from resnet_like.resnet.flags import Network
from resnet_like.resnet.network.blocks import DropBlock
from resnet_like.resnet.network.builder import resnet
from resnet_like.resnet.network.image_sizes import check_side
from resnet_like.resnet.workload import CLASSIFIER_BIAS, build

EVERYTHING = [
    *("--use_resnet_d", "--use_se_block", "--use_sk_block", "--anti_alias_type=sconv", "--anti_alias_filter_size=3"),
    *("--use_dropblock", "--dropblock_kp=0.9,0.7", "--autoaugment_type=good", "--kd_temp=2", "--batch_size=5"),
    *("--pool_type=gem", "--embedding_size=6", "--cls_loss_type=sigmoid", "--train_epochs=1"),
]


@pytest.mark.slow
def test_with_everything_on_a_resume_is_exact_and_all_hooks_report(run, tmp_path):
    data, logs = write_shards(tmp_path / "data", teacher=lambda label: np.eye(4)[label] * 5), tmp_path / "logs"
    flags = [*tiny_resnet(data, run), *EVERYTHING, "--mixup_type=1", "--save_checkpoints_steps=3"]
    hooks = "--hooks=ProfilerHook,loggingmetrichook,ExamplesPerSecondHook"
    done = cli(*flags, hooks, "--benchmark_logger_type=BenchmarkFileLogger", f"--bld={logs}", "--bti=trial 7")
    first, last = rows(run, "train")
    assert last["loss"] == pytest.approx(last["cross_entropy"] + last["cross_entropy_kd"] + last["l2_loss"])
    assert (first["dropblock_kp"], last["dropblock_kp"]) == pytest.approx((0.9, 0.9 - 0.2 * 5 / 6))
    tags = {value.tag for event in events(run) for value in event.summary.value}
    assert ("cross_entropy_kd_1" in tags, "train_accuracy_1" in tags, done.stdout) == (True, False, "")

    logged = [json.loads(line) for line in (logs / "metric.log").read_text().splitlines()]
    assert all(set(each) == {"name", "value", "unit", "global_step", "timestamp", "extras"} for each in logged)
    values = {(each["name"], each["global_step"]): each["value"] for each in logged}
    assert (values["cross_entropy", 1], values["train_accuracy", 1]) == (first["cross_entropy"], 0)
    assert values["current_examples_per_sec", 6] == last["examples_per_second"]
    assert values["loss", 6] == rows(run, "eval")[0]["loss"]
    record = json.loads((logs / "benchmark_run.log").read_text())
    assert record["test_id"] == "trial 7"
    assert {"name": "batch_size", "long_value": 5} in record["run_parameters"]
    assert any("Conv2D" in event["name"] for event in json.loads((run / "timeline-2.json").read_text())["traceEvents"])

    for path in run.glob("model.ckpt-6.*"):
        path.rename(tmp_path / path.name)
    said = cli(*flags, "--reset_flags=hooks").stdout
    assert (history(run)[-1]["first_step"], history(run)[-1]["guarantee"]) == (3, "exact")
    assert differing_weights(run, tmp_path / "model.ckpt-6") == []
    assert re.search(r"I: cross_entropy = \S+, learning_rate = \S+, train_accuracy = 0, train_ece = 0", said)

    write_shards(data, teacher=lambda label: np.eye(4)[label] * 6)
    assert "the data (train, validation) has other content" in refusal(*flags)
    write_shards(data)
    assert "leaves distillation out" in cli("resnet", f"--model_dir={run}", "--eval_only").stderr


def test_flatten_needs_its_order_for_a_checkpoint_without_a_record(shards, run):
    run.mkdir()
    write_weights(run / "model.ckpt-1", {"global_step": np.int64(1), CLASSIFIER_BIAS: np.zeros(4, np.float32)})
    flags = [*tiny_resnet(shards, run), "--eval_only", "--pool_type=flatten"]
    assert "Add --flatten_order=channels_first" in refusal(*flags)

    workload = build()
    for order in ("--flatten_order=channels_first", "--data_format=channels_last"):
        settings = workload.flag_set().parse([*flags[1:], order])
        assert workload.flags_of_checkpoint({CLASSIFIER_BIAS: [4]}, settings) == {}


@pytest.mark.slow
def test_flatten_keeps_the_order_that_it_was_trained_in_and_mixup_2_takes_an_odd_batch(shards, run):
    flags = ["--pool_type=flatten", "--data_format=channels_first", "--mixup_type=2", "--batch_size=5", "--mts=3"]
    cli(*tiny_resnet(shards, run), *flags)
    assert (hparams(run)["flatten_order"], weights(run)["resnet_model/dense/kernel"].shape) == (
        "channels_first",
        (4096, 4),
    )
    again = cli("resnet", f"--model_dir={run}", "--eval_only", "--data_format=channels_last")
    assert json.loads(again.stdout) == rows(run, "eval")[0]

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        network = Network(resnet_size="8", pool_type="flatten", flatten_order="channels_first")
        embedding = resnet(tf.random.stateless_normal([1, 8, 8, 3], [1, 2]), network, 4, training=False).embedding
        last_map = [op for op in session.graph.get_operations() if op.type == "Relu"][-1].outputs[0]
        session.run(tf.compat.v1.global_variables_initializer())
        embedding, last_map = session.run([embedding, last_map])
    assert (embedding[0] == last_map[0].transpose(2, 0, 1).ravel()).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kd_temp=1", "needs shards with 4 finite values of image/logit in each record, and"),
        ("--use_dropblock --preprocessing_type=imagenet_016", "the smallest would have 4. Use a side of 32"),
        ("--rs=50 --rv=2 --preprocessing_type=imagenet_072", "would not line up. Use a side of 96"),
        ("--pool_type=flatten --preprocessing_type=reid", "ties the classifier to one image size"),
        ("--export_decoder_type=webp --export_dir=out", "no WebP decoder"),
        ("--benchmark_logger_type=BenchmarkFileLogger", "Add --benchmark_log_dir"),
        ("--output_dir=out", "--predict_dir"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start(shards, run, flags, message):
    assert message in refusal(*tiny_resnet(shards, run), *flags.split(), cwd=run.parent)
    assert not list(run.parent.iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        "--label_file=/nonexistent",
        "--anti_alias_type=max",
        "--anti_alias_type=proj --use_resnet_d",
        "--label_smoothing=0.1 --cls_loss_type=sigmoid",
        "--autoaugment_type=good --preprocessing_type=inception_331",
        "--training_random_crop=false --preprocessing_type=reid",
        "--data_format=channels_first",
        "--benchmark_logger_type=BenchmarkBigQueryLogger",
    ],
)
def test_a_flag_that_changes_nothing_says_so(run, flags):
    said = cli(*tiny_resnet("absent", run), *flags.split(), status=2).stderr
    assert re.search(f"{flags.partition('=')[0]}\\S* has no effect", said)


@pytest.mark.parametrize("place", ["sconv", "proj", "sconv,proj"])
def test_exactly_the_sides_that_can_be_built_are_accepted(place):
    network = Network(resnet_size="8", anti_alias_type=place, anti_alias_filter_size=6)

    def works(attempt, *arguments):
        try:
            attempt(*arguments)
        except (UsageError, ValueError):
            return False
        return True

    def build(side):
        with tf.Graph().as_default():
            resnet(tf.zeros([1, side, side, 3]), network, 2, training=False)

    outcomes = [(works(check_side, side, network, ""), works(build, side)) for side in (10, 12, 13)]
    assert all(accepted == built for accepted, built in outcomes)
    assert outcomes[1] == (True, True)


@pytest.mark.full_size
def test_dropblock_sits_in_the_last_two_stages(monkeypatch):
    placed = []
    monkeypatch.setattr("resnet_like.resnet.network.blocks.drop_block", lambda x, rate, *_: placed.append(rate) or x)
    with tf.Graph().as_default():
        network = Network(resnet_version="2", use_sk_block=True)
        resnet(tf.zeros([1, 224, 224, 3]), network, 2, training=True, dropblock=DropBlock(0.0, None))
    # DropBlock runs three times per block, and once per projection: big, little and merge, then stage 4.
    assert placed == [0.25] * (3 * (5 + 1 + 1) + 3) + [1.0] * (3 * 3 + 1)


def test_predict_dir_names_the_top_classes_and_writes_a_table(finished, folders, tmp_path):
    new, names = tmp_path / "new", tmp_path / "names.txt"
    shutil.copytree(folders / "validation", new)
    (new / "cat" / os.fsdecode(b'a,"b"\xff.JPG')).write_bytes(jpeg(2))
    (new / "notes.txt").touch()
    names.write_text("\r\n".join(CLASSES) + "\r\n\r\n", encoding="utf-16")
    bare = shutil.copytree(finished[0] / "periodical", tmp_path / "bare")
    flags = ["resnet", "--rs=8", "--preprocessing_type=imagenet_032", f"--model_dir={bare}", f"--predict_dir={new}"]
    done = cli(*flags, f"--label_file={names}", "--top_k=2", f"--output_dir={tmp_path / 'out'}", "--val_batch_size=4")

    table = list(csv.DictReader((tmp_path / "out/predictions.csv").read_text(errors="replace").splitlines()))
    assert list(table[0]) == ["file", *(f"{c}_{n}" for n in (1, 2) for c in ("label", "class", "probability"))]
    hits = [row["class_1"] == row["file"].split("/")[-2] for row in table if row["file"].endswith(".jpg")]
    assert 0.3 < np.mean(hits) == pytest.approx(rows(finished[0], "eval")[-1]["accuracy"])
    assert re.findall(r": (\w+) \d+\.\d%, \w+ [\d.]+%\n", done.stdout) == [row["class_1"] for row in table]
    assert (len(table), "Skipped 1 file(s)" in done.stderr) == (11, True)

    (bare / "predictions.csv").write_text("my own\n")
    assert "is not a table of predictions" in refusal(*flags)
    (new / "broken.png").write_text("<html>")
    assert "broken.png cannot be read" in refusal(*flags, f"--output_dir={tmp_path / 'out'}")


@pytest.mark.slow
def test_evaluation_labels_folders_by_the_names_that_they_were_trained_under(folders, run):
    cli(*tiny_resnet(folders, run), "--train_epochs=1", "--dtype=fp16", "--amp_dtype=float32")
    flags = ["resnet", f"--model_dir={run}", "--amp_dtype=float32"]
    cli(*flags, f"--predict_dir={folders / 'validation/dog'}", f"--export_dir={run / 'out'}")
    table = list(csv.DictReader((run / "predictions.csv").read_text().splitlines()))
    chances = [float(row[f"probability_{n}"]) for row in table for n in range(1, 5) if row[f"class_{n}"] == "dog"]
    for name in ("train/ant", "validation/ant", "validation/bee", "validation/cat"):
        shutil.rmtree(folders / name)
    result = json.loads(cli(*flags, "--eval_only", "--weight_decay=0").stdout)
    assert result["loss"] == pytest.approx(-np.log(chances).mean(), abs=1e-4)

    (export,) = (run / "out/channels_last/preprocessed_input").iterdir()
    assert tf.saved_model.load(str(export)).signatures["predict"].inputs[0].dtype == tf.float16
    shutil.copytree(folders / "validation/dog", folders / "validation/eel")
    assert "eel is not a class that the checkpoint was trained on" in refusal(*flags, "--eval_only")
    (run / "short.txt").write_text("ant\nbee\ncat\n")
    assert "3 lines for 4 classes" in refusal(*flags, f"--predict_dir={folders}", f"--label_file={run / 'short.txt'}")


def test_an_original_s_best_checkpoints_are_not_ranked_by_another_metric(finished, shards, run):
    shutil.copytree(finished[0], run, ignore=shutil.ignore_patterns("*.jsonl"))
    before = contents(run)
    assert "not recorded" in cli(*tiny_resnet(shards, run), "--eval_only", "--zeroshot_eval", "--nbck=1").stderr
    assert contents(run) == before


def test_a_warm_start_says_what_it_leaves_unused(finished, shards, run, tmp_path):
    write_weights(tmp_path / "se", {**weights(finished[0]), "resnet_model/se_block/seblock_dense_1/kernel": np.ones(2)})
    said = cli(*tiny_resnet(shards, run), f"--pmcp={tmp_path / 'se'}", "--dry_run").stderr
    assert "no place for 1 variable(s)" in said
