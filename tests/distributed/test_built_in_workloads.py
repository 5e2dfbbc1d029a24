"""On several ranks, each built-in workload keeps its own meaning of batch size and run length."""

import json

import numpy as np
import pytest
from support.command_line import (
    QUICK_COMPILING,
    cli,
    differing_weights,
    evaluated_steps,
    history,
    hparams,
    program,
    rows,
    saved_steps,
    tiny_resnet,
    weights,
)
from support.ranks import assert_close_weights, on_ranks
from support.tiny_data import write_shards
from support.tiny_volumes import dice_table, logged, tiny_nnunet


def tiny_unet3d(task, run, *flags):
    small = ["--input_shape=32,32,32", "--base_channels=2", "--num_folds=2", "--seed=1", "--augment"]
    return ["unet3d", f"--data_dir={task}", f"--model_dir={run}", "--exec_mode=train_and_evaluate", *small, *flags]


def assert_same_scores(first, second):
    for name, value in rows(second, "eval")[-1].items():
        if name != "split":
            assert rows(first, "eval")[-1][name] == pytest.approx(value, abs=2e-3), name


@pytest.mark.slow
def test_resnet_splits_its_batch_and_scores_each_image_once_from_one_file(tmp_path, run):
    data = write_shards(tmp_path / "shards")
    assert len(list(data.glob("validation*"))) < 3
    words = [*tiny_resnet(data, run), "--train_epochs=1", "--batch_size=8", "--dtype=fp16", "--amp_dtype=bfloat16"]
    done = on_ranks(3, *words, f"--export_dir={tmp_path / 'served'}")
    assert "on 3 CPU ranks in bfloat16, with batch 8" in done.stderr
    assert (evaluated_steps(run), weights(run)["current_loss_scale"]) == ([4], 128)
    assert len(list((tmp_path / "served").rglob("saved_model.pb"))) == done.stderr.count("Exported") > 0
    alone = json.loads(cli("resnet", f"--model_dir={run}", "--eval_only", "--amp_dtype=bfloat16").stdout)
    for name in ("accuracy", "ece", "loss"):
        assert rows(run, "eval")[0][name] == pytest.approx(alone[name], rel=1e-4)


@pytest.mark.slow
def test_resnet_mirrors_from_a_warm_start(shards, finished, run, tmp_path):
    words = [*tiny_resnet(shards, run), "--train_epochs=1", "--logical_cpus=2", "--use_xla", "--blr=0"]
    cli(*words, f"--pmcp={finished[0]}", f"--export_dir={tmp_path / 'served'}", env=QUICK_COMPILING)
    after, before = weights(run), weights(finished[0])
    assert after.keys() == before.keys()
    kernels = [name for name in after if name.endswith("kernel") and "dense" not in name]
    assert kernels
    assert all(np.array_equal(after[name], before[name]) for name in kernels)
    assert evaluated_steps(run) == [8]


@pytest.mark.slow
def test_unet3d_shares_max_steps_and_the_fold_among_its_ranks(task, run, tmp_path):
    # The padding of a z-scored patch is normalized to nearly 0, so the rounding of a mean decides its ReLU.
    one_thread = "--intra_op_parallelism_threads=1"
    done = on_ranks(2, *tiny_unet3d(task, run, "--max_steps=5", "--batch_size=1", one_thread))
    assert saved_steps(run / "model_checkpoint") == [0, 2]
    assert (history(run)[0]["batch_size"], hparams(run)["batch_size"]) == (2, 1)
    assert done.stdout.count("mean_dice") == 1
    assert [row["case"] for row in dice_table(run)] == ["c_x0", "c_x1", "c_x2"]

    mirrored = tmp_path / "mirrored"
    cli(*tiny_unet3d(task, mirrored, "--max_steps=5", "--batch_size=1", "--logical_cpus=2", one_thread))
    assert_close_weights(run / "model_checkpoint", mirrored / "model_checkpoint", tolerance=2e-4)
    assert rows(run, "train")[-1]["loss"] == pytest.approx(rows(mirrored, "train")[-1]["loss"], rel=1e-4)
    assert_same_scores(run, mirrored)


def test_unet3d_refuses_fewer_steps_than_ranks(task, run):
    assert "leaves no step for each" in on_ranks(2, *tiny_unet3d(task, run, "--max_steps=1"), status=2).stderr


@pytest.mark.slow
def test_nnunet_takes_the_real_rank_count_and_resumes_bit_for_bit(task, run, tmp_path):
    def words(folder, *flags):
        return tiny_nnunet(
            task, folder, "--resume_training", "--batch_size=1", "--gpus=8", "--amp", "--lookahead", *flags
        )

    unbroken, mirrored = tmp_path / "unbroken", tmp_path / "mirrored"
    on_ranks(2, *words(unbroken, "--epochs=3"))
    assert evaluated_steps(unbroken) == [2, 4, 6]
    on_ranks(2, *words(run, "--epochs=1"))
    on_ranks(2, *words(run, "--epochs=3"))
    assert differing_weights(run / "ckpt", unbroken / "ckpt") == []
    assert logged(run / "dllogger.json")[-2:] == logged(unbroken / "dllogger.json")[-2:]

    cli(*words(mirrored, "--epochs=3", "--logical_cpus=2"))
    assert weights(mirrored / "ckpt").keys() == weights(unbroken / "ckpt").keys()
    losses = [[row["train_loss"] for row in rows(each, "train")] for each in (mirrored, unbroken)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)


@pytest.mark.slow
def test_unet3d_s_clipped_cross_entropy_and_smallest_maps_survive_16_bits(task, run):
    words = tiny_unet3d(task, run, "--max_steps=3", "--exec_mode=train", "--amp", "--amp_dtype=bfloat16")
    # glibc fills new memory with huge numbers, so a kernel that reads memory it never wrote overflows.
    program(*words, env={"MALLOC_PERTURB_": "128"})
    assert weights(run / "model_checkpoint")["good_steps"] == 3
