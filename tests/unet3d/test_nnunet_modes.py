"""The `nnunet` command line: training, its log, evaluation, prediction, export and benchmarks."""

import json
import pickle
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support import reference_arrays as reference
from support.command_line import (
    ROOT,
    cli,
    contents,
    differing_weights,
    evaluated_steps,
    history,
    hparams,
    refusal,
    rows,
    saved_steps,
)
from support.tiny_volumes import LEARNING, cubes, dice_table, log_records, logged, save, tiny_nnunet, write_task

from estimator_harness.commands.registry import find_workload


@pytest.fixture(scope="module")
def prepared(task, tmp_path_factory):
    """Returns a data folder that holds 11_3d_tf2/ and its val/ and test/."""
    root = tmp_path_factory.mktemp("interval")
    for mode in ("training", "val", "test"):
        cli("prepare", "decathlon", "-i", task, "-o", root, "--patch_size=8,8,8", f"--exec_mode={mode}")
    return root


def test_a_raw_task_is_learned_and_logged_as_the_original_logs(segmenter, task):
    run, done = segmenter
    assert evaluated_steps(run) == [60, 90, 120]
    scores = [row["mean_dice"] for row in rows(run, "eval")]
    assert scores[-1] > 0.9
    assert saved_steps(run / "ckpt") == [90, 120]
    assert saved_steps(run / "ckpt" / "best") == [evaluated_steps(run)[np.argmax(scores)]]
    assert sorted(path.name for path in task.iterdir()) == ["dataset.json", "imagesTr", "imagesTs", "labelsTr"]
    assert [row["case"] for row in dice_table(run)] == history(run)[0]["data_details"]["validation_cases"]
    assert list(dice_table(run)[0]) == ["case", "step", "background", "bright_cube", "dark_cube", "mean_dice"]

    assert [record["type"] for record in log_records(run / "dllogger.json")] == ["LOG", *["METADATA"] * 6, *["LOG"] * 4]
    (first, flags), *epochs, (last, summary) = logged(run / "dllogger.json")
    assert (first, last, [step for step, _ in epochs]) == ("PARAMETER", [], [60, 90, 120])
    assert flags.items() >= {"data": str(task), "task": "11", "reduce_batch": True, "blend_mode": "constant"}.items()
    assert list(epochs[0][1]) == ["dice_value", "dice_max", "L0", "L1", "L2", "time_to_train"]
    assert [data["dice_max"] for _, data in epochs] == np.maximum.accumulate(scores).tolist()
    assert summary == pytest.approx(
        {"train_loss": rows(run, "train")[-1]["train_loss"], "val_loss": 1 - scores[-1], "dice": max(scores)}, abs=1e-5
    )
    lines = done.stdout.splitlines()
    assert re.match(r"DLL \S+ \S+ - Step: 60  dice_value : [\d.]+  dice_max : ", lines[1])
    assert re.fullmatch(
        r"DLL \S+ \S+ - Step: \(\)  train_loss : [\d.]+  val_loss : [\d.e-]+  dice : [\d.]+ ", lines[-1]
    )


@pytest.mark.slow
def test_prepared_data_with_a_pickled_config_trains_as_the_raw_task_does(segmenter, prepared, tmp_path, run):
    folder = shutil.copytree(prepared / "11_3d_tf2", tmp_path / "msd" / "11_3d_tf2")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").unlink()
    (folder / "config.pkl").write_bytes(
        pickle.dumps({k: config[k] for k in ("patch_size", "spacings", "n_class", "in_channels")})
    )
    done = cli(*tiny_nnunet(folder.parent, run, "--task", "11", "--amp", "False", "--tta", "no", "--quiet", *LEARNING))
    assert done.stdout == ""
    assert not differing_weights(run / "ckpt", segmenter[0] / "ckpt")
    assert list(dice_table(run)[0])[2:5] == ["L0", "L1", "L2"]

    # A pickle does not say whether its task is CT.
    scan = save(tmp_path / "scan.nii", np.pad(cubes(0)[0], 1, constant_values=-1024))
    flags = ["nnunet", f"--results={run}", f"--predict_dir={scan}", f"--output_dir={tmp_path}/masks"]
    assert "looks like CT" in refusal(*flags)
    assert "looks like CT" not in cli(*flags, "--ct_statistics=0,200,100,20").stderr


def test_a_resume_keeps_the_best_and_reports_the_last_epoch_s_loss(segmenter_run, task):
    run, best = segmenter_run, contents(segmenter_run / "ckpt" / "best")
    ruin = ["--epochs=61", "--steps_per_epoch=2", "--scheduler=none", "--learning_rate=5", "--save_summary_steps=1"]
    cli(*tiny_nnunet(task, run, "--resume-training", "--skip-eval", "60", *ruin))
    *_, (step, epoch), (_, summary) = logged(run / "dllogger.json")
    assert (step, len(logged(run / "dllogger.json"))) == (122, 8)
    assert epoch["dice_value"] < 0.8 < epoch["dice_max"] == pytest.approx(summary["dice"], abs=1e-5)
    assert "time_to_train" not in epoch
    assert contents(run / "ckpt" / "best") == best
    assert summary["train_loss"] == pytest.approx(np.mean([row["loss"] for row in rows(run, "train")[-2:]]), rel=1e-4)


def test_evaluation_needs_only_the_checkpoint_folder(segmenter, tmp_path):
    run, before = segmenter[0], contents(segmenter[0])
    done = cli("nnunet", "--exec-mode", "evaluate", "--ckpt-dir", run / "ckpt" / "best", "--results", tmp_path)
    best = max(rows(run, "eval"), key=lambda row: row["mean_dice"])
    with_background = np.mean([best[name] for name in ("background", "bright_cube", "dark_cube")])
    assert logged(tmp_path / "dllogger.json")[-1][1] == pytest.approx(
        {"eval_dice": with_background, "eval_dice_nobg": best["mean_dice"]}
    )
    assert done.stdout.endswith(f"eval_dice_nobg : {best['mean_dice']} \n")
    assert (sorted(contents(tmp_path)), contents(run)) == (["dice_per_case.csv", "dllogger.json"], before)


def test_scoring_cases_that_were_trained_on_is_never_silent(segmenter, segmenter_run, prepared, task, tmp_path):
    flags = ["nnunet", f"--results={segmenter_run}", "--exec_mode=evaluate"]
    assert "Warning" not in segmenter[1].stderr + cli(*flags).stderr
    assert (
        "2 of the 2 validation cases (c_x0, c_x4) have the names"
        in cli(*flags, "--fold=1", f"--data={prepared}").stderr
    )
    renamed = write_task(tmp_path / "task", make=lambda number: cubes((number + 2) % 6))
    assert "have the same image as a training case" in refusal(*flags, f"--data={renamed}")
    assert "have the same image" in cli(*flags, f"--data={renamed}", "--allow_validation_overlap").stderr


def test_only_a_new_run_or_a_repeated_benchmark_empties_a_log(segmenter_run, task):
    log = (segmenter_run / "dllogger.json").rename(segmenter_run / "train.json")
    benchmark = tiny_nnunet(task, segmenter_run, "--exec-mode=predict", "--benchmark", "--warmup-steps=1")
    cli("nnunet", f"--results={segmenter_run}", "--exec_mode=evaluate", "--logname=train.json")
    for name in ("train.json", "perf.json", "perf.json"):
        cli(*benchmark, "--bench-steps=2", f"--logname={name}")
    assert (len(logged(log)), len(logged(segmenter_run / "perf.json"))) == (5 + 2 + 2, 2)


def test_another_norm_than_the_checkpoint_s_never_passes_in_silence(segmenter_run):
    flags = ["nnunet", f"--results={segmenter_run}", "--exec_mode=evaluate"]
    assert "was trained with --norm=instance, not group" in cli(*flags, "--norm=group").stderr
    assert "it lacks" in refusal(*flags, "--norm=batch")
    assert "the network has no" in refusal(*flags, "--norm=none")
    assert len(logged(segmenter_run / "dllogger.json")) == 7  # The training's five records are still there.


@pytest.mark.slow
def test_predictions_are_saved_by_their_cases_names_and_scored(segmenter_run, prepared, task):
    run = segmenter_run
    flags = ["nnunet", f"--results={run}", "--exec-mode=predict", "--save-preds"]
    cli(*flags, f"--data={prepared}/11_3d_tf2/val", "--tta")
    folder = run / "preds_task_11_dim_3_fold_0_fp32_tta"
    assert [path.stem for path in sorted(folder.glob("*.npy"))] == [row["case"] for row in dice_table(run)]
    probabilities = np.load(folder / "c_x3.npy")
    assert (probabilities.dtype, probabilities.shape) == (np.float32, (3, 9, 12, 10))
    assert probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
    line = cli("score", "masks", "--preds", folder, "--lbls", task / "labelsTr").stdout
    mean, first, second = map(float, re.fullmatch(r"mean dice: (\S+) - L1 (\S+) L2 (\S+)\n", line).groups())
    assert 0.9 < mean == pytest.approx((first + second) / 2, abs=1e-4)

    # Under a root, it is test/ that is predicted, and whole, though `val` is in the path. No prompt stops a repeat.
    plain = run / "preds_task_11_dim_3_fold_0_fp32"
    cli(*flags, f"--data={prepared}")
    from_arrays = contents(plain)
    (plain / "notes.txt").write_text("mine")
    cli(*flags, f"--data={prepared}")
    assert sorted(from_arrays) == [".sources.json", "new0.npy", "new1.npy"]
    assert contents(plain) == {**from_arrays, "notes.txt": b"mine"}
    cli(*flags[:-1], f"--data={task}", f"--output_dir={run.parent}/raw")
    assert contents(run.parent / "raw")["new1.npy"] == from_arrays["new1.npy"]
    assert "new1.npy has no" in refusal("score", "masks", "--preds", plain, "--lbls", task / "labelsTr")

    # They go with their run, and what the user put beside them stays.
    cli(*tiny_nnunet(task, run, "--epochs=1"))
    assert (folder.exists(), list(contents(plain))) == (False, ["notes.txt"])
    assert contents(next(run.glob(f"previous/*/{plain.name}"))) == from_arrays


@pytest.mark.slow
def test_an_export_takes_any_size_and_scores_as_its_checkpoint(segmenter_run, prepared, tmp_path):
    run, expected = segmenter_run, rows(segmenter_run, "eval")[-1]["mean_dice"]
    saved = run / "saved_model_task_11_dim_3_fp32"
    cli("nnunet", f"--results={run}", "--exec-mode=export")
    assert "TensorRT" in cli("nnunet", f"--results={run}", "--exec-mode=export", "--validate", "--load_sm").stderr
    cli(*tiny_nnunet(prepared / "11_3d_tf2", tmp_path / "other", "--exec-mode=evaluate", f"--saved-model-dir={saved}"))
    for folder in (run, tmp_path / "other"):
        assert logged(folder / "dllogger.json")[-1][1]["eval_dice_nobg"] == pytest.approx(expected, abs=1e-3)
    serve = tf.saved_model.load(str(saved)).signatures["serving_default"]
    assert serve(tf.constant(reference.image((2, 4, 10, 6, 1))))["probabilities"].shape == (2, 4, 10, 6, 3)
    before = contents(saved)
    cli(*tiny_nnunet(prepared / "11_3d_tf2", run, "--epochs=1"))
    assert (saved.exists(), contents(next(run.glob(f"previous/*/{saved.name}")))) == (False, before)


@pytest.mark.slow
def test_a_2d_network_with_every_option_resumes_exactly(task, tmp_path, run):
    flags = ["--dim=2", "--patch_size=32,32", "--batch-size=4", "--deep-supervision", "--norm=batch", "--tta"]
    flags += ["--optimizer=radam", "--lookahead", "--steps-per-epoch=4", "--resume-training", "--seed=0", "--gpus=8"]
    done = cli(*tiny_nnunet(task, tmp_path / "unbroken", *flags, "--epochs=2"))
    assert "--gpus has no effect" in done.stderr
    cli(*tiny_nnunet(task, run, *flags, "--epochs=1"))
    assert "Guarantee: exact" in cli(*tiny_nnunet(task, run, *flags, "--epochs=2")).stderr
    assert not differing_weights(run / "ckpt", tmp_path / "unbroken" / "ckpt")
    assert rows(run, "eval") == rows(tmp_path / "unbroken", "eval")
    assert (hparams(run)["seed"], hparams(run)["spacings"]) == (0, [1, 1])
    cli("nnunet", f"--results={run}", "--exec-mode=predict", "--save-preds")
    assert [path.name for path in run.glob("preds_*")] == ["preds_task_11_dim_2_fold_0_fp32"]  # No --tta unasked.


@pytest.mark.slow
def test_verify_finds_the_resume_bit_identical(task):
    done = cli("verify", *tiny_nnunet(task, "unused", "--oversampling=0.5", "--verify_steps=16", "--ckpt-dir=unused"))
    assert done.stdout.startswith("The resume is bit-identical")


def test_an_epoch_counts_the_real_ranks_and_the_earlier_revision_has_its_own_defaults(task, run):
    flags = ["nnunet", f"--data={task}", f"--results={run}", "--nfolds=6", "--epochs=2", "--skip-eval=2", "--gpus=8"]
    cli(*flags, "--revision=earlier", "--overlap=0.1", "--ckpt-strategy=none", "--intra_op_parallelism_threads=1")
    assert (rows(run, "train")[-1]["step"], rows(run, "eval"), saved_steps(run / "ckpt")) == (6, [], [])
    recorded = hparams(run)
    assert [recorded[name] for name in ("scheduler", "blend_mode", "overlap")] == ["none", "gaussian", 0.1]
    assert history(run)[0]["origins"].items() >= {"seed": "drawn", "nvol": "implied by --revision=earlier"}.items()
    assert history(run)[0]["arithmetic"]["threads"].startswith("1 intra-op")
    assert list(logged(run / "dllogger.json")[-1][1]) == ["train_loss"]


@pytest.mark.parametrize(("mode", "flags"), [("train", []), ("predict", []), ("predict", ["--sw-benchmark"])])
def test_a_benchmark_writes_only_its_log(task, run, mode, flags):
    steps = ["--bench-steps=4", "--warmup-steps=2", f"--flagfile={ROOT}/flags/nnunet_benchmark.flags"]
    done = cli(*tiny_nnunet(task, run, f"--exec-mode={mode}", *steps, *flags))
    figures = logged(run / "perf.json")[-1][1]
    assert list(figures) == [f"throughput_{mode}", *(f"latency_{mode}_{part}" for part in ("mean", 90, 95, 99))]
    assert figures[f"throughput_{mode}"] * figures[f"latency_{mode}_mean"] == pytest.approx(1000 if flags else 2000)
    assert re.search(rf"throughput_{mode} : [\d.]+ images/s latency_{mode}_mean : [\d.]+ ms latency", done.stdout)
    assert ("Timing 3 steps after 2" in done.stderr) == (mode == "train")
    assert list(contents(run)) == ["perf.json"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dim=2", "--patch_size=18,18"], "Use --patch_size=20,20"),
        (["--deep-supervision"], "needs a network of 4 levels"),
        (["--patch_size=4,4,4"], "too small"),
        (["--dim=2"], "--dim=2 needs 2"),
        (["--dim=2", "--patch_size=8,8", "--nvol=4"], "cannot share --batch_size=2"),
        (["--fold=3"], "Use 0 to 2"),
        (["--nfolds=1"], "none to train on"),
        (["--benchmark", "--bench-steps=100"], "must be above --warmup_steps"),
        (["--exec-mode=evaluate"], "--exec_mode=evaluate needs a checkpoint"),
        (["--exec-mode=nav"], "expected one of train, evaluate, predict, export"),
        (["--exec-mode=predict", "--saved-model-dir=/"], "has no saved_model.pb"),
        (["--data=/"], "has no 01_3d_tf2/"),
        (["--predict_dir=."], "Add --output_dir"),
    ],
)
def test_a_mistake_is_named_before_any_work(task, run, flags, message):
    assert message in refusal(*tiny_nnunet(task, run, *flags))
    assert not run.exists()


@pytest.mark.parametrize("path", [*sorted((ROOT / "flags").glob("*unet*")), ROOT / "flags/hippocampus.flags"], ids=str)
def test_each_recipe_parses(path):
    settings = find_workload("unet3d" if "unet3d" in path.name else "nnunet").flag_set().parse([f"--flagfile={path}"])
    assert any(map(settings.was_given, settings))
