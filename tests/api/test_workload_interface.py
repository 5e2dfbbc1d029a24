"""What the harness does for any workload, shown on a user's toy one: 10 examples, batch 4, 4 epochs."""

import json
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from support.command_line import (
    TOY,
    cli,
    differing_weights,
    evaluated_steps,
    events,
    history,
    hparams,
    refusal,
    rows,
    saved_steps,
    toy,
    weights,
)


def whole_diary(run):
    return [json.loads(line) for line in run.with_name(f"{run.name}.diary").read_text().splitlines()]


def diary(run, key, value=None):
    return [entry for entry in whole_diary(run) if key in entry and value in (None, entry[key])]


def seen_in_training(run):
    return [(entry["index"], entry["draw"], entry["mask"]) for entry in diary(run, "ran", "train")]


def test_each_graph_and_input_is_built_once(unbroken):
    assert evaluated_steps(unbroken) == [2, 5, 7, 10]
    assert Counter(entry["built"] for entry in diary(unbroken, "built")) == {"train": 1, "eval": 1, "input": 2}
    assert diary(unbroken, "built", "train")[0]["shard"] == [0, 1]


def test_each_epoch_sees_each_example_once_under_a_key_of_its_own(unbroken):
    indices, draws, masks = zip(*seen_in_training(unbroken), strict=True)
    epochs = np.reshape(indices, (4, 10))
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == 4
    assert (len(np.unique(draws)), len(set(masks))) == (40, 10)


def test_evaluation_weighs_every_example_alike_and_uses_that_step_s_weights(unbroken):
    assert [entry["index"] for entry in diary(unbroken, "ran", "eval")] == [[0, 1, 2, 3], [4, 5, 6]] * 4
    x = np.arange(7) / 10
    for row in rows(unbroken, "eval"):
        slope, offset = weights(unbroken / f"model.ckpt-{row['step']}")["w"]
        errors = slope * x + offset - (3 * x + 1)
        assert (row["loss"], row["error"]) == pytest.approx((np.mean(errors**2), np.mean(np.abs(errors))), rel=1e-5)


def test_best_follows_a_goal_that_is_minimized(unbroken):
    lowest = sorted(rows(unbroken, "eval"), key=lambda row: row["error"])[:3]
    assert saved_steps(unbroken / "best") == sorted(row["step"] for row in lowest)


def test_the_workload_s_summaries_reach_the_rows_and_tensorboard(unbroken):
    masks = [mask for _, _, mask in seen_in_training(unbroken)]
    assert {row["step"]: row["top_1"] for row in rows(unbroken, "train")} == {s: masks[s - 1] for s in (1, 2, 5, 7, 10)}
    histograms = [event.step for event in events(unbroken) for value in event.summary.value if value.histo.num]
    assert histograms == [1, 2, 5, 7, 10]


@pytest.mark.parametrize(("phase", "saved"), [("train", 3), ("eval", 2)])
def test_a_signal_saves_and_the_next_launch_sees_what_an_unbroken_one_saw(unbroken, run, phase, saved):
    stopped = toy(run, "--seed=0", f"--signal_in={phase}", status=75)
    assert f"Stopped by SIGTERM with step {saved} saved" in stopped.stderr
    assert evaluated_steps(run) == ([2] if phase == "train" else [])
    assert f"Resuming from step {saved}" in toy(run, "--reset_flags=signal_in").stderr
    assert seen_in_training(run) == seen_in_training(unbroken)
    assert rows(run, "eval") == rows(unbroken, "eval")
    assert not differing_weights(run, unbroken)


def test_a_seed_is_drawn_once_recorded_and_reused(unbroken, run, tmp_path):
    toy(run, "--epochs=1")
    seed = hparams(run)["seed"]
    toy(run, "--reset_flags=epochs")
    toy(tmp_path / "again", f"--seed={seed}")
    assert hparams(run)["seed"] == seed
    assert not differing_weights(run, tmp_path / "again")
    assert "w" in differing_weights(run, unbroken)


def test_a_plain_input_fn_repeats_and_goes_on_at_its_place(run):
    toy(run, "--plain_input", "--epochs=1")
    toy(run, "--plain_input", "--epochs=2")
    assert [index for index, _, _ in seen_in_training(run)] == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
        [8, 9],
        [0, 1, 2, 3],
        [4, 5, 6, 7],
    ]
    assert evaluated_steps(run) == [2, 5]
    assert history(run)[1]["guarantee"] == "exact"


@pytest.mark.slow
def test_old_style_code_is_seeded_resumes_exactly_and_keeps_its_evaluation_hooks(run, tmp_path):
    flags = ["--old_style", "--seed=3"]
    toy(tmp_path / "unbroken", *flags)
    toy(run, *flags, "--signal_in=eval", status=75)
    done = toy(run, *flags, "--reset_flags=signal_in")
    assert not differing_weights(run, tmp_path / "unbroken")
    assert "deprecated" not in done.stderr
    assert [entry["step"] for entry in diary(tmp_path / "unbroken", "began", "eval")] == [2, 5, 7, 10]
    assert len(diary(tmp_path / "unbroken", "ran", "eval")) == 3 * 4


def test_the_validation_input_is_closed_before_training_goes_on(run):
    toy(run, "--old_style", "--epochs=2")
    happened = [entry.get("ran", "closed") for entry in whole_diary(run) if "ran" in entry or "closed" in entry]
    assert [name for name, _ in groupby(happened)] == ["train", "eval", "closed"] * 2


def test_a_loss_scale_applies_to_the_gradients_and_cancels_out(unbroken, run, tmp_path):
    toy(run, "--seed=0", "--loss_scale=128")
    assert not differing_weights(run, unbroken)
    toy(tmp_path / "finite", "--seed=1", "--rate=10")
    overflowed = toy(tmp_path / "overflow", "--seed=1", "--rate=10", f"--loss_scale={2**126}", status=1)
    assert "not finite" in overflowed.stderr


def test_a_folder_with_someone_else_s_hparams_is_left_alone(run):
    run.mkdir()
    (run / "hparams.json").write_text('{"n_vocab": 50257}')
    assert "not a run's" in refusal(TOY, f"--model_dir={run}")
    assert hparams(run) == {"n_vocab": 50257}


def test_the_stop_threshold_ends_the_run_for_good(unbroken, run):
    threshold = f"--threshold={rows(unbroken, 'eval')[1]['error']}"
    assert "reached the stop threshold" in toy(run, "--seed=0", threshold).stderr
    assert "Nothing left to train" in toy(run, "--seed=0", threshold).stderr
    assert evaluated_steps(run) == [2, 5]
    assert len(seen_in_training(run)) == 5


def test_a_workload_s_hook_can_end_the_run(run):
    toy(run, "--stop_hook_at=3")
    assert (saved_steps(run), evaluated_steps(run)) == ([0, 2, 3], [2, 3])
    # As after a kill in the last evaluation.
    (run / "metrics.jsonl").write_text("".join((run / "metrics.jsonl").read_text().splitlines(keepends=True)[:-1]))
    assert "Nothing left to train" in toy(run, "--stop_hook_at=3").stderr
    assert (saved_steps(run), evaluated_steps(run)) == ([0, 2, 3], [2, 3])
    toy(run, "--reset_flags=stop_hook_at")
    assert evaluated_steps(run) == [2, 3, 5, 7, 10]


def test_an_evaluation_scaffold_chooses_the_weights_even_partitioned_ones(run):
    toy(run, "--averaged", "--epochs=1")
    saved = weights(run)
    slope, offset = saved["w/ExponentialMovingAverage"]
    x = np.arange(7) / 10
    assert (saved["w"] != saved["w/ExponentialMovingAverage"]).all()
    assert rows(run, "eval")[0]["error"] == pytest.approx(np.mean(np.abs(slope * x + offset - (3 * x + 1))), rel=1e-5)


def test_a_warm_start_gives_each_part_of_a_partitioned_variable_its_own_values(unbroken, run):
    toy(run, "--averaged", "--epochs=1", f"--start_from={unbroken}", workload=f"{TOY}:with_warm_start")
    assert weights(run / "model.ckpt-0")["w"].tolist() == weights(unbroken)["w"].tolist()


def test_an_evaluator_of_the_workload_s_own(run):
    toy(run, workload=f"{TOY}:with_own_evaluator")
    assert evaluated_steps(run) == [2, 5, 7, 10]
    for row in rows(run, "eval"):
        slope, offset = weights(run / f"model.ckpt-{row['step']}")["w"]
        assert (row["error"], row["offset"]) == pytest.approx((abs(slope - 3), offset))
    assert len(diary(run, "built", "infer")) == 1


def test_a_mode_of_the_workload_s_own(unbroken, run, tmp_path):
    cli(TOY, f"--model_dir={unbroken}", f"--predict_to={tmp_path / 'y.json'}")
    assert json.loads((tmp_path / "y.json").read_text()) == weights(unbroken)["w"].tolist()
    assert "--predict_to needs a checkpoint" in refusal(TOY, f"--model_dir={run}", "--predict_to=y.json")


def test_a_foreign_checkpoint_is_imported_if_it_fits(unbroken, run, tmp_path):
    values = weights(unbroken / "model.ckpt-5")
    np.savez(tmp_path / "good.npz", **values)
    np.savez(tmp_path / "bad.npz", **{**values, "w": np.zeros(3, np.float32)})
    assert "w is [3] there and [2] here" in refusal(TOY, f"--model_dir={run}", f"--foreign={tmp_path / 'bad.npz'}")
    assert not run.exists()
    toy(run, "--seed=0", f"--foreign={tmp_path / 'good.npz'}")
    assert saved_steps(run) == [5, 7, 10]
    assert not differing_weights(run, unbroken)


@pytest.mark.parametrize(
    "fault",
    [
        "nan",
        "nan_gradient",
        "slot",
        "nan_gradient --averaged",
        "histogram --bad_value=nan",
        "histogram --bad_value=inf",
    ],
)
def test_a_step_that_is_not_finite_is_never_saved(unbroken, run, fault):
    done = toy(
        run, *f"--seed=0 --fault={fault}".split(), "--save_checkpoints_steps=1", "--save_summary_steps=1", status=1
    )
    assert "not finite at step 4" in done.stderr
    batch = [f"cell {index}" for index in seen_in_training(unbroken)[3][0]]
    assert done.stderr.endswith("".join(f"\n  {name}" for name in batch) + "\n")
    (end,) = history(run, "end")
    assert (end["ended"], end["last_step"], end["examples"]) == ("diverged", 3, batch)
    assert "Traceback" not in done.stderr
    assert "tensorflow" not in done.stderr
    assert saved_steps(run) == [0, 1, 2, 3]
    assert np.isfinite(weights(run)["w"]).all()


def test_a_variable_that_starts_infinite_or_is_only_huge_is_no_divergence(run):
    toy(run, "--watermark", "--epochs=1")
    toy(run, "--watermark", "--epochs=2")
    assert (weights(run)["lowest"], saved_steps(run)) == (np.inf, [0, 2, 5])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no_global_step", "train_op must add 1 to the global step"),
        ("bad_example", "cell 4 cannot be loaded: the microscope was off"),
        ("bad_validation_example", "cell 4 cannot be loaded: the microscope was off"),
    ],
)
def test_a_workload_s_faults_are_named(run, fault, message):
    assert message in refusal(TOY, f"--model_dir={run}", f"--fault={fault}")


def test_saving_by_the_clock(run):
    toy(run, "--epochs=2", "--save_checkpoints_secs=0.000001", "--keep_checkpoint_max=0")
    assert saved_steps(run) == [0, 1, 2, 3, 4, 5]


def test_a_failed_write_ends_the_run_and_keeps_the_last_checkpoint(run):
    run.mkdir()
    (run / "best").write_text("a file where a folder is needed")
    assert "best" in refusal(TOY, f"--model_dir={run}")
    (run / "best").unlink()
    (run / "periodical").write_text("likewise")
    done = toy(run, "--keep_ckpt_every_eval", status=1)
    assert f"Writing to {run} failed" in done.stderr
    assert (weights(run)["global_step"], evaluated_steps(run)) == (2, [])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"DenseToDenseSetOperation"}),
        (["--use_xla"], {"_XlaRun"}),
        (["--use_xla", "--nopatch_assert_broadcastable"], {"_XlaRun", "DenseToDenseSetOperation"}),
    ],
)
def test_xla_compiles_and_brings_the_patch_unless_told_not_to(run, flags, expected):
    toy(run, "--epochs=1", "--plain_input", *flags)  # Its batch size is not static, so weights are checked at run time.
    assert {"_XlaRun", "DenseToDenseSetOperation"}.intersection(diary(run, "ran", "train")[0]["ops"]) == expected


def test_thread_flags_reach_both_sessions(run):
    toy(run, "--epochs=1", "--inter_op_parallelism_threads=3", "--intra_op_parallelism_threads=1")
    for mode in ("train", "eval"):
        config = diary(run, "built", mode)[0]["session_config"]
        assert "inter_op_parallelism_threads: 3" in config
        assert "intra_op_parallelism_threads: 1" in config


def test_an_error_that_the_estimator_swallows_is_named(run):
    message = toy(run, "--fault=abort", status=1).stderr.splitlines()[-1]
    assert message.startswith("Error: TensorFlow gave up its session after step 3: ")
    assert "no kernel for this CPU" in message
    assert saved_steps(run) == [0, 2]
