"""Tests EfficientNet's training, evaluation, prediction and export through the command line."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
import yaml
from support.command_line import cli, contents, evaluated_steps, history, hparams, refusal, rows, saved_steps, weights
from support.tiny_data import CLASSES, jpeg, write_shard
from support.tiny_efficientnet import LEARNING, TINY, log_records, summaries, tiny_efficientnet

from resnet_like.data.pixels.geometry import RawPixels
from resnet_like.data.pixels.preprocessing import for_evaluation

TIMING = {
    *("avg_exp_per_second_eval", "avg_exp_per_second_eval_per_GPU", "avg_time_per_exp_eval"),
    *("latency_pct", "latency_90pct", "latency_95pct", "latency_99pct"),
}
VALIDATION = [jpeg(100 + index) for index in range(10)]


def served(folder, side=24):
    images = tf.stack([for_evaluation(one, RawPixels(side, side), "") for one in VALIDATION])
    return tf.saved_model.load(str(folder)).signatures["serving_default"](input=images)["probabilities"].numpy()


def test_a_run_learns_validates_and_saves_its_last_epoch(learned):
    run, _ = learned
    between, _, last = rows(run, "eval")
    assert (evaluated_steps(run), saved_steps(run)) == ([16, 32, 40], [0, 16, 32, 40])
    assert (between["loss"], "raw_loss" in between) == (between["ema_loss"], False)
    assert last["raw_accuracy"] == 1
    assert "top_5" not in (run / "metrics.jsonl").read_text()
    assert last["loss"] == last["ema_loss"] != last["raw_loss"]


@pytest.mark.full_size
def test_the_cifar_recipe_runs(folders, run):
    paths = [f"--data_dir={folders}", f"--model_dir={run}", f"--log_filename={run}.log"]
    cli(
        "efficientnet", "--flagfile=flags/cifar10_efficientnet.flags", *paths, "--train_batch_size=16", "--max_epochs=1"
    )
    assert evaluated_steps(run) == [2]


def test_the_log_has_the_original_s_records(learned):
    run, done = learned
    parameters, *timings = log_records(run.with_name("run.log"), "PARAMETER")
    assert parameters == yaml.safe_load((run / "params.yaml").read_text())
    assert (parameters["mparams"]["num_classes"], parameters["mparams"]["bn_momentum"]) == (4, 0.5)
    assert [record["steps"] for record in timings] == [[0, 10], [10, 20], [20, 30], [30, 40]]
    raw, ema = summaries(run)
    assert (raw["comment"], ema["comment"]) == ("eval using original weights", "eval using EMA weights")
    assert (raw["eval_loss"], ema["eval_loss"]) == tuple(rows(run, "eval")[-1][f"{w}_loss"] for w in ("raw", "ema"))
    assert raw["avg_exp_per_second_training"] == pytest.approx(np.mean([t["examples/second"] for t in timings[1:]]))
    assert raw["training_loss"] == rows(run, "train")[-1]["train_loss"]
    assert set(raw) >= {*TIMING, "training_accuracy_top_1", "training_accuracy_top_5", "eval_accuracy_top_5"}
    assert [line[:4] for line in done.stdout.splitlines()] == ["DLL "] * 7


def test_the_same_command_then_reports_the_same_and_trains_nothing(learned, learned_run, numbered):
    cli(*tiny_efficientnet(numbered, learned_run, *LEARNING, "--noexport_SavedModel", "--cfg=v2-s"))
    results = [[(s["eval_loss"], s["training_loss"]) for s in summaries(run)] for run in (learned[0], learned_run)]
    assert results[0] == results[1]
    assert saved_steps(learned_run) == [0, 16, 32, 40]


def test_eval_mode_repeats_the_closing_evaluation_in_one_batch(learned, learned_run, tmp_path):
    flags = ["--mode", "eval", "--n_repeat_eval", "2", "--metrics", "top_1", "--log_dir", tmp_path / "new/logs"]
    before = contents(learned_run)
    cli("efficientnet", "--model_dir", learned_run, *flags, cwd=tmp_path)
    (ema, *raws), (raw_then, ema_then) = log_records(tmp_path / "log.json", []), summaries(learned[0])
    assert [each["eval_loss"] for each in (ema, *raws)] == pytest.approx(
        [ema_then["eval_loss"], *[raw_then["eval_loss"]] * 2]
    )
    assert set(ema) == {"comment", "eval_loss", "eval_accuracy_top_1", *TIMING}
    assert 0 < ema["latency_90pct"] < 500
    assert (tmp_path / "new/logs/eval_params.yaml").is_file()
    assert contents(learned_run) == before


@pytest.mark.slow
def test_predictions_are_those_of_the_export_from_a_prefix_a_flat_folder_and_a_saved_model(learned, tmp_path):
    run, images = learned[0], tmp_path / "new"
    images.mkdir()
    for index, content in enumerate(VALIDATION):
        (images / f"{index}.jpg").write_bytes(content)
    expected = served(run / "savedmodel")
    assert "Exporting the raw weights" in learned[1].stderr

    flags = ["efficientnet", "--mode=predict", f"--predict_img_dir={images}"]
    for source in ([f"--predict_ckpt={run}/model.ckpt-40"], [f"--predict_ckpt={run}/savedmodel"]):
        said = cli(*flags, *source, "--predict_batch_size=4", cwd=tmp_path).stdout
        found = np.float32(re.findall(r"/(\d).jpg: class (\d), confidence ([\d.]+)%", said))
        np.testing.assert_allclose(found, np.c_[range(10), expected.argmax(1), 100 * expected.max(1)], atol=0.011)
        assert re.search(r"Total time for 10 images.*\nThroughput: .*\nLatency: ", said)
    assert expected.max() > 0.6  # A second softmax would leave at most 0.48.

    said = cli(*flags, f"--predict_ckpt={run}/model.ckpt-16.index", "--benchmark", cwd=tmp_path).stdout
    assert ("Total time for 500 images" in said, ".jpg" in said) == (True, False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.json", "new"]


@pytest.mark.parametrize(
    "flags",
    [["--mode=eval"], ["--mode=predict", "--predict_ckpt=absent"], ["--mode=eval", "--weights_format=saved_model"]],
)
def test_nothing_is_reported_from_random_weights(numbered, run, flags):
    assert "needs a checkpoint" in refusal(*tiny_efficientnet(numbered, run, *flags))
    assert not list(run.parent.iterdir())


def test_a_named_checkpoint_that_is_damaged_or_of_another_network_is_refused(learned_run, numbered, folders):
    flags = tiny_efficientnet(numbered, learned_run, "--mode=predict", f"--predict_img_dir={folders}")
    for step in (16, 40):
        (learned_run / f"model.ckpt-{step}.data-00000-of-00001").write_bytes(b"cut")
        assert "is damaged" in refusal(*flags, f"--predict_ckpt={learned_run}/model.ckpt-{step}")
    shorter = learned_run.with_name("shorter.yaml")
    shorter.write_text(TINY.read_text().rpartition("  - ")[0])
    said = refusal(*flags, f"--predict_ckpt={learned_run}/model.ckpt-32", f"--mparams={shorter}", "--dry_run")
    assert "The checkpoint has stack_2/block_0" in said


@pytest.mark.slow
def test_fine_tuning_needs_only_the_checkpoint_and_predicts_by_name(learned, folders, run, tmp_path):
    for split in ("train", "validation"):
        shutil.rmtree(folders / split / "dog")
    small = [word for word in tiny_efficientnet(folders, run) if not word.startswith(("--cfg", "--mparams"))]
    exports = [f"--export_dir={tmp_path / 'out'}", "--moving_average_decay=0.5", "--use_ema"]
    cli(*small, f"--pretrained_model_checkpoint_path={learned[0]}", "--max_epochs=3", "--lr_init=0.3", *exports)
    assert "0 remain" in cli(*small, "--max_epochs=3", *exports[1:], "--dry_run").stdout
    start, source = weights(run / "model.ckpt-0"), weights(learned[0])
    assert start["logits/bias"].shape == (3,)
    for name in ("stem_conv2d/kernel", "top_bn/moving_variance"):
        assert (start[name] == source[name]).all()
    assert not start["stem_conv2d/kernel/rms"].any()

    (encoded,), (floats,) = ((tmp_path / "out" / form).iterdir() for form in ("binary_input", "preprocessed_input"))
    from_bytes = tf.saved_model.load(str(encoded)).signatures["serving_default"](image_bytes=tf.constant(VALIDATION))
    np.testing.assert_allclose(from_bytes["probabilities"], served(floats), atol=1e-5)

    new = folders / "validation" / "bee"
    said = cli("efficientnet", f"--model_dir={run}", f"--predict_dir={new}", "--use_ema", cwd=tmp_path).stdout
    assert re.findall(r"(\d).jpg: (\w+) ", said) == [("1", "bee"), ("5", "bee"), ("9", "bee")]
    table = list(csv.DictReader((run / "predictions.csv").read_text().splitlines()))
    assert [float(row["probability_1"]) for row in table] == pytest.approx(served(floats)[1::4, 1], abs=1e-5)
    assert history(run)[0]["data_details"]["class_names"] == list(CLASSES)[:3]


def test_train_mode_reads_no_validation_data_and_keeps_every_nth_epoch(numbered, run, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(numbered / "train-00001-of-00002", tmp_path / "data")
    flags = ["--mode=training_benchmark", "--max_epochs=9", "--steps_per_epoch=1", "--save_checkpoint_freq=3"]
    averaging = ["--optimizer=sgd", "--moving_average_decay=0.3", "--save_checkpoints_steps=1", "--time_history", "0"]
    cli(*tiny_efficientnet(tmp_path / "data", run, *flags, *averaging))
    assert (saved_steps(run), evaluated_steps(run), hparams(run)["num_classes"]) == ([3, 5, 6, 7, 8, 9], [], 1000)
    cli(*tiny_efficientnet(tmp_path / "data", run, *flags, *averaging, "--save_checkpoint_freq=50"))
    assert saved_steps(run) == [3, 5, 6, 7, 8, 9]
    summary, _ = summaries(run)
    assert (summary["comment"], summary["avg_exp_per_second_training"]) == ("eval not performed", 0)
    before, after = weights(run / "model.ckpt-8"), weights(run)
    for name in ("logits/bias", "stem_bn/moving_mean"):
        np.testing.assert_allclose(
            after[f"{name}/average"], 0.3 * before[f"{name}/average"] + 0.7 * after[name], 1e-5, 1e-8
        )


def test_inference_benchmark_measures(run):
    cli(*tiny_efficientnet("absent", run, "--mode=inference_benchmark", "--benchmark_steps=5"))
    (figures,) = summaries(run)
    assert set(figures) == TIMING
    assert figures["avg_exp_per_second_eval"] == pytest.approx(4000 / figures["latency_pct"], rel=0.9)
    assert not run.exists()


@pytest.mark.parametrize(
    ("label", "flags", "message"),
    [
        (0, [], "record 2, has the label 0, outside 1 to 1000"),
        (None, [], "record 2, has no image/class/label"),
        (5, ["--num_classes=4"], "outside 1 to 4 (1 such in this split). Correct it, or set --num_classes=5"),
        (1, ["--num_classes=4", "--mparams=num_classes=5"], "--num_classes=4, but --mparams has num_classes=5"),
        (1, ["--grad_accum_steps=9"], "takes 36 images an update, which is more than the training set's 32"),
        (1, ["--export_SavedModel", "--noenable_checkpoint_saving"], "leaves no checkpoint"),
    ],
)
def test_data_and_flags_that_do_not_fit(numbered, run, tmp_path, label, flags, message):
    data = shutil.copytree(numbered, tmp_path / "data")
    write_shard(data / "validation-00000-of-00001", [(jpeg(0), 1), (jpeg(1), label)])
    assert message in refusal(*tiny_efficientnet(data, run, *flags))
    assert not run.exists()


@pytest.mark.slow
def test_the_network_is_what_its_files_said_and_not_how_they_are_named(numbered, run, tmp_path):
    own = tmp_path / "own.yaml"
    own.write_text(TINY.read_text())
    flags = tiny_efficientnet(numbered, run, "--cfg=v2-s", "--mparams=own.yaml", "--steps_per_epoch=1")
    cli(*flags, cwd=tmp_path)
    assert (
        "1 remain"
        in cli("efficientnet", f"--hparams_from={run}", "--model_dir=again", "--dry_run", cwd=tmp_path).stdout
    )
    assert "trained with none" in refusal(*flags, "--max_epochs=2", "--moving_average_decay=0.9", cwd=tmp_path)

    own.write_text(TINY.read_text() + "activation: relu\ndropout_rate: 0.5\n")
    said = refusal(*flags, "--max_epochs=2", f"--mparams={own}")
    assert re.findall(r"\n  (.*)", said) == ["params.model_config.activation: swish -> relu"]
    cli("efficientnet", f"--model_dir={run}", "--mode=eval", cwd=run)
    assert log_records(run / "log.json", [])[0]["eval_loss"] == pytest.approx(rows(run, "eval")[0]["loss"])
    assert "another activation" in cli(*flags, "--mode=eval", "--dry_run", cwd=tmp_path).stderr
    own.unlink()
    assert "0 remain" in cli("efficientnet", f"--model_dir={run}", "--dry_run", cwd=tmp_path).stdout


def test_a_later_export_takes_the_weights_that_were_better_and_spares_a_keras_model(learned_run, tmp_path):
    *earlier, last = (learned_run / "metrics.jsonl").read_text().splitlines()
    lines = [*earlier, json.dumps({**json.loads(last), "raw_accuracy": 0.1})]
    (learned_run / "metrics.jsonl").write_text("\n".join(lines) + "\n")
    (learned_run / "savedmodel/keras_metadata.pb").write_text("theirs")
    before = contents(learned_run / "savedmodel")
    cli("efficientnet", f"--model_dir={learned_run}", "--mode=eval", "--skip_eval", "--export_SavedModel", cwd=tmp_path)
    assert contents(learned_run / "savedmodel.original") == before
    exported = weights(learned_run / "savedmodel/variables/variables")
    assert (exported["logits/bias/average"] == weights(learned_run)["logits/bias/average"]).all()
    assert "logits/bias" not in exported
