"""The `unet3d` command line. Even a narrow network takes seconds to build, so each test makes the most of a launch."""

import json
import re
import sys

import numpy as np
import pytest
import tensorflow as tf
from support import reference_arrays as reference
from support.command_line import cli, command, contents, history, hparams, program, refusal, rows, saved_steps, weights
from support.tiny_volumes import cubes, dice_table, log_records, logged, save, voxels_of, write_patients, write_task

from unet3d.original import timing

DLL = r"DLL \d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6} - "
NUMBER = r"[\d.e-]+"
SMALL = ["--input_shape", "32", "32", "32", "--base_channels=2"]


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    return write_patients(tmp_path_factory.mktemp("patients"), 5)


@pytest.fixture(scope="module")
def records(patients, tmp_path_factory):
    """Returns a folder with three record files of both extensions among other files. The first holds two volumes."""
    folder = tmp_path_factory.mktemp("records")
    cli("prepare", "brats", "-i", patients, "-o", folder, "--vol_per_file=2")
    (folder / "volume-1.tfrecord").rename(folder / "volume-1.tfrecords")
    for stray in ("README.txt", "._volume-0.tfrecord"):
        (folder / stray).write_text("no record")
    return folder


def unet3d(records, run, mode, *flags):
    return [
        "unet3d",
        "--data_dir",
        records,
        "--model_dir",
        run,
        "--exec_mode",
        mode,
        "--num_folds",
        "3",
        *SMALL,
        *flags,
    ]


def items(*names):
    return "".join(f" {re.escape(name)} : {NUMBER} " for name in names)


@pytest.mark.slow
def test_a_fold_trains_resumes_evaluates_predicts_and_starts_afresh(records, patients, tmp_path):
    run, neighbour = tmp_path / "out" / "run 2", tmp_path / "out" / "run"
    neighbour.mkdir(parents=True)
    (neighbour / "thesis.tex").write_text("precious")
    flags = ["--log_dir", run / "log.json", "--log_every", "2", "--aug", "--include_background"]
    first = cli(*unet3d(records, run, "train", *flags, "--max_steps", "2"))
    assert re.fullmatch(rf"{DLL}\(0,\) total_loss_ref:0 : {NUMBER} \n", first.stdout)
    assert (rows(run, "eval"), saved_steps(run / "model_checkpoint")) == ([], [0, 2])
    assert rows(run, "train")[0]["learning_rate"] == pytest.approx(5e-5)
    assert history(run)[0]["data_details"]["validation_cases"] == ["volume-0.tfrecord:0", "volume-0.tfrecord:1"]

    # The length is a total, and the lines carry the global step.
    second = cli(*unet3d(records, run, "train_and_evaluate", *flags, "--max_steps", "3", "--resume_training"))
    names = ("tumor_core", "peritumoral_edema", "enhancing_tumor", "mean_dice", "whole_tumor")
    assert re.fullmatch(rf"{DLL}\(2,\) total_loss_ref:0 : {NUMBER} \n{DLL}\(\){items(*names)}\n", second.stdout)
    assert "Guarantee: exact" in second.stderr
    assert [(r["metric"], r["metadata"]["unit"]) for r in log_records(run / "log.json")[:3]] == [
        ("whole_tumor", None),
        ("throughput_test", "volumes/s"),
        ("throughput_train", "volumes/s"),
    ]
    (_, loss), (step, _), (_, scores) = logged(run / "log.json")
    assert (step, np.float32(loss["total_loss_ref:0"])) == ([2], rows(run, "train")[0]["loss"])
    table = dice_table(run)  # Both volumes of the one held-out file, with equal weight.
    assert [(row["case"], row["step"]) for row in table] == [(f"volume-0.tfrecord:{number}", "3") for number in (0, 1)]
    means = {name: np.mean([float(row[name]) for row in table]) for name in names[1:3]}
    assert {name: scores[name] for name in means} == pytest.approx(means, abs=1e-6)
    assert scores["mean_dice"] == pytest.approx(np.mean([scores[name] for name in names[:3]]))

    alone = cli("unet3d", f"--model_dir={run}", "--exec_mode=evaluate", "--metric_names=CamelCase", *flags[:2])
    assert "trained on" not in alone.stderr
    assert alone.stdout.partition("()")[2].split()[2::3] == list(map(str, scores.values()))
    assert alone.stdout.split()[5::3] == ["TumorCore", "PeritumoralEdema", "EnhancingTumor", "MeanDice", "WholeTumor"]

    # A patient's folder gives the mask of its record, turned back and with label 4.
    cli(*unet3d(records, run, "predict"))
    cli("unet3d", f"--model_dir={run}", f"--predict_dir={patients}", f"--output_dir={tmp_path / 'masks'}")
    masks = [voxels_of(tmp_path / "masks" / f"P{number}.nii.gz") for number in range(5)]
    expected = np.array([0, 1, 2, 4])[np.load(run / "vol_1.npy")].swapaxes(0, 1)
    assert sum(np.array_equal(mask, expected) for mask in masks) == 1

    old = weights(run / "model_checkpoint")["conv3d/kernel"]
    assert "--fold=7" in refusal(*unet3d(records, run, "train", "--fold", "7"))
    afresh = cli(*unet3d(records, run, "train", *flags, "--max_steps", "1", "--fold", "1"))
    (shelf,) = (run / "previous").iterdir()
    assert f"The old run is now in {shelf}" in afresh.stderr
    assert np.array_equal(weights(shelf / "model_checkpoint")["conv3d/kernel"], old)
    assert (len(logged(shelf / "log.json")), len(logged(run / "log.json"))) == (4, 1)
    assert (len(list(shelf.glob("vol_*.npy"))), list(run.glob("vol_*.npy"))) == (2, [])
    assert (hparams(shelf)["fold"], hparams(run)["fold"], saved_steps(run / "model_checkpoint")) == (0, 1, [0, 1])
    assert contents(neighbour) == {"thesis.tex": b"precious"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "folder", "amp"), [("instancenorm_2020", "model_chckpt", False), ("batchnorm", "model_checkpoint", True)]
)
def test_a_checkpoint_of_the_original_resumes(records, run, name, folder, amp):
    full = reference.figures(f"unet3d/{name}")["variables"]
    shapes = {name: [side // 16 if side >= 32 else side for side in shape] for name, shape in full.items()}
    values = {name: reference.variable(name, tuple(shape)) for name, shape in shapes.items()}
    trained = [name for name in values if "moving" not in name]
    values |= {
        f"{name}/{slot}": np.full(shapes[name], 1e-3, np.float32) for name in trained for slot in ("Adam", "Adam_1")
    }
    power = "cond_1/beta1_power" if amp else "beta1_power"
    values |= {power: np.float32(0.5), power.replace("beta1", "beta2"): np.float32(0.9), "global_step": np.int64(700)}
    values |= {"current_loss_scale": np.float32(4096), "good_steps": np.int64(12)} if amp else {}
    (run / folder).mkdir(parents=True)
    prefix = str(run / folder / "model.ckpt-700")
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=list(values), shape_and_slices=[""] * len(values), tensors=[*values.values()]
    )
    (run / folder / "checkpoint").write_text('model_checkpoint_path: "/results/elsewhere/model.ckpt-700"\n')

    done = cli(*unet3d(records, run, "train_and_evaluate")[:-1], "--resume", "--max_steps=701", f"--amp={amp}")
    assert "Guarantee: weights only" in done.stderr
    assert ("MeanDice" if "2020" in name else "mean_dice") in done.stdout.splitlines()[-1]
    assert (hparams(run)["normalization"], hparams(run)["revision"]) == (*name.split("_"), "latest")[:2]
    assert rows(run, "train")[0]["learning_rate"] == pytest.approx(2e-4 if "2020" in name else 1e-5)
    after = weights(run / folder)
    assert (after.keys(), after[power], after["global_step"]) == (values.keys(), pytest.approx(0.45), 701)
    assert 0 < np.abs(after["conv3d_1/kernel"] - values["conv3d_1/kernel"]).max() < 1e-3
    if amp:
        assert (after["current_loss_scale"], after["good_steps"]) == (4096, 13)
        assert "it lacks InstanceNorm" in refusal(*unet3d(records, run, "evaluate", "--normalization=instancenorm"))


@pytest.mark.slow
def test_a_decathlon_task_of_any_channels_and_classes_trains_and_exports(tmp_path, run):
    task = write_task(tmp_path / "task", modalities=("T2", "ADC"))
    before = contents(task)
    done = cli(
        *unet3d(task, run, "train_and_evaluate", "--max_steps=1", "--batch_size=2", f"--export_dir={run}/served")
    )
    assert re.search(rf"\(\){items('bright_cube', 'dark_cube', 'mean_dice', 'whole_foreground')}\n$", done.stdout)
    assert [row["case"] for row in dice_table(run)] == ["c_x0", "c_x1"]
    assert contents(task) == before

    for name, spacing in (("thick", 4), ("usual", 1.2)):
        save(tmp_path / "new" / f"{name}.nii", cubes(0, channels=2)[0], np.diag([1, 1, spacing, 1]))
    flags = ["unet3d", f"--model_dir={run}", f"--predict_dir={tmp_path}/new", f"--output_dir={tmp_path}/masks"]
    assert "thick.nii has voxels of 1x1x4 mm, far from the 1x1x1 mm of the training files" in refusal(*flags)
    assert "Warning" not in cli(*flags, "--voxel_size=1,1,4").stderr

    # The run's own table and masks stay when other data is scored and predicted.
    cli("unet3d", f"--model_dir={run}", "--exec_mode=predict")
    own = {name: (run / name).read_bytes() for name in ("dice_per_case.csv", "vol_0.npy")}
    other = write_task(tmp_path / "other", modalities=("T2", "ADC"), make=lambda n: cubes(n + 20, channels=2))
    for mode in ("evaluate", "predict"):
        cli("unet3d", f"--model_dir={run}", f"--exec_mode={mode}", f"--data_dir={other}")
    (further,) = (run / "further_results").iterdir()
    assert all((run / name).read_bytes() == content != (further / name).read_bytes() for name, content in own.items())

    (exported,) = (run / "served").iterdir()
    serve = tf.saved_model.load(str(exported)).signatures["serving_default"]
    probabilities = serve(tf.constant(reference.image((1, 32, 64, 32, 2))))["probabilities"].numpy()
    assert probabilities.shape == (1, 32, 64, 32, 3)
    assert probabilities.sum(axis=-1) == pytest.approx(1, abs=1e-5)
    shown = json.loads(cli("audit", "show", run, "--json").stdout)
    assert (shown["workload"], shown["step"]) == ("unet3d", 1)
    assert shown["best"]["checkpoint"] == str(run / "model_checkpoint" / "model.ckpt-1")


def latencies(mode):
    return items(*(f"latency_{mode}_{part}" for part in ("mean", "90", "95", "99")))


@pytest.mark.slow
def test_benchmarks_log_their_timing_and_write_nothing_else(records, run, tmp_path):
    done = cli(*unet3d(records, run, "train", "--benchmark", "--max_steps=3", "--warmup_steps=1"))
    assert re.fullmatch(rf"{DLL}\(\) throughput_train : {NUMBER} volumes/s{latencies('train')}\n", done.stdout)
    assert "Timing 2 steps after 1" in done.stderr
    cli(
        *unet3d(
            records, run, "predict", "--benchmark", "--warmup_steps=1", "--revision=2020", f"--log_dir={tmp_path}/log"
        )
    )
    ((_, figures),) = logged(tmp_path / "log")
    assert list(figures) == ["throughput_test", "latency_test:", *(f"Latency_test {n}%:" for n in (90, 95, 99))]
    assert len(log_records(tmp_path / "log")) == 1
    assert "random weights" in cli(*unet3d(records, run, "evaluate", "--benchmark")).stderr
    assert not run.exists()


def test_the_timing_figures():
    seconds = [0.1, 0.2, 0.3, 0.4]
    latest = timing.timing_figures("train", seconds, 2, mean_of_rates=True)
    assert list(latest.values()) == pytest.approx([(20 + 10 + 20 / 3 + 5) / 4, 250, 370, 385, 397])
    assert timing.timing_figures("train", seconds, 2, mean_of_rates=False)["throughput_train"] == pytest.approx(8)
    bounds = list(timing.timing_figures_of_2020("train", seconds, 2).values())[2:]
    assert bounds == pytest.approx([250 + z * 111.8034 / 2 for z in (1.645, 1.960, 2.576)])


@pytest.mark.slow
def test_the_debug_modes_need_no_data(run):
    flags = [
        "unet3d",
        f"--model_dir={run}",
        "--synthetic_shape=32,32,32",
        SMALL[-1],
        "--warmup_steps=1",
        "--max_steps=2",
    ]
    done = cli(*flags, "--exec_mode=debug_predict")
    assert re.fullmatch(rf"{DLL}\(\){items('throughput_inference')}{latencies('inference')}\n", done.stdout)
    lines = cli(*flags, "--exec_mode=debug_train", "--log_every=1").stdout.splitlines()
    assert [line.split()[4:6] for line in lines] == [
        ["(0,)", "total_loss_ref:0"],
        ["(1,)", "total_loss_ref:0"],
        ["()", "throughput_train"],
    ]


@pytest.mark.full_size
def test_verify_finds_the_resume_bit_identical(records):
    done = program("verify", *unet3d(records, "unused", "train_and_evaluate", "--augment", "--verify_steps=2"))
    assert done.stdout.startswith("The resume is bit-identical")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--exec_mode="], "--exec_mode is required"),
        (["--exec_mode=train_and_predict"], "Did you mean train_and_evaluate?"),
        (["--benchmark", "--max_steps=40"], "leaves nothing to time"),
        (["--log_dir=."], "must name a file"),
        ([f"--log_dir={__file__}"], "which is not such a log"),
        (["--input_shape", "48", "48", "48"], "Use --input_shape=64,64,64"),
        (["--fold=3"], "Use 0 to 2"),
        (["--num_folds=4"], "the data has 3"),
        (["--data_dir=/"], "neither *.tfrecord files nor a dataset.json"),
        (["--exec_mode=evaluate"], "--exec_mode=evaluate needs a checkpoint"),
        (["--exec_mode=predict"], "--exec_mode=predict needs a checkpoint"),
        (["--n_class=3"], "The data has 4 classes"),
    ],
)
def test_a_mistake_is_named_before_any_work(records, run, flags, message):
    assert message in refusal(*unet3d(records, run, "train", *flags))
    assert not run.exists()


def test_the_package_runs_as_a_module():
    assert "--max_steps=16000" in command(sys.executable, "-m", "unet3d", "-h").stdout


def test_score_folds_reads_every_revision_s_lines(tmp_path):
    snake = "tumor_core : {}  peritumoral_edema : 0.5  enhancing_tumor : 0.25  mean_dice : 0.5  whole_tumor : 0.75"
    camel = "TumorCore : 1.0  PeritumoralEdema : 0.5  EnhancingTumor : 0.25  MeanDice : 0.875  WholeTumor : 0.75 "
    captures = {
        "log_AMP_fold0.txt": f"DLL 1 2 - (0,) total_loss_ref:0 : 3.8 \nDLL 1 2 - () {snake.format(0.5)} None\n",
        "log_AMP_fold1.txt": f"[0]<stdout>:DLL 1 2 - () {snake.format(0.75)} \r\nTrained from step 0 to 9.\r\n",
        "log_AMP_fold2.txt": f"DLL 1 2 - () {camel}",
        "log_AMP.json": "DLLL {}\n",
        "log_FP32_fold0.txt": "DLL 1 2 - (0,) total_loss_ref:0 : 3.8 \n",
    }
    for name, text in captures.items():
        (tmp_path / name).write_text(text)
    means = {
        "average": 0.625,
        "whole tumor": 0.75,
        "tumor core": 0.75,
        "peritumoral edema": 0.5,
        "enhancing tumor": 0.25,
    }
    done = cli("score", "folds", "--model_dir", tmp_path, "--env", "AMP")
    assert done.stdout.splitlines() == [f"Evaluation {what} dice score: {mean}" for what, mean in means.items()]
    assert "log_FP32_fold0.txt has no evaluation line" in refusal(
        "score", "folds", f"--model_dir={tmp_path}", "--env=FP32"
    )
