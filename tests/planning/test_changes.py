"""How a resume treats free, tracked and fixed changes and other data, and which guarantee it gives."""

import shutil

import pytest
from support.command_line import (
    FOUR_EPOCHS,
    TOY,
    cli,
    contents,
    differing_weights,
    history,
    hparams,
    imported_by,
    refusal,
    rows,
    saved_steps,
    tiny_resnet,
    toy,
    weights,
)
from support.tiny_data import jpeg, write_shard

SAME = [*FOUR_EPOCHS, "--pwlrb=1,2"]


def test_a_tracked_change_is_applied_shown_and_recorded_and_a_free_one_only_recorded(unbroken, toy_run):
    done = toy(toy_run, "--rate=0", "--epochs=5", "--save_summary_steps=1")
    assert "Changed from step 10 on: --rate: 0.05 -> 0.0" in done.stderr
    assert "save_summary_steps" not in done.stderr
    assert "Guarantee: exact" in done.stderr
    first, second = history(toy_run)
    assert second["first_step"] == 10
    assert second["changes"] == [
        {"flag": "epochs", "kind": "tracked", "before": 4, "after": 5},
        {"flag": "rate", "kind": "tracked", "before": 0.05, "after": 0.0},
        {"flag": "save_summary_steps", "kind": "free", "before": 100, "after": 1},
    ]
    assert (first["flags"]["rate"], hparams(toy_run)["rate"]) == (0.05, 0)
    assert (weights(toy_run)["global_step"], weights(toy_run)["w"].tolist()) == (12, weights(unbroken)["w"].tolist())


@pytest.mark.parametrize(
    ("flag", "shown", "fits"),
    [
        ("--seed=2", "--seed: 1 -> 2", True),
        ("--batch_size=8", "--batch_size: 4 -> 8", True),
        ("--zeroshot_eval", "--zeroshot_eval: false -> true", True),
        ("--resnet_size=20", "--resnet_size: 8 -> 20", False),
        ("--num_classes=5", "--num_classes: 4 -> 5", False),
    ],
)
def test_a_fixed_change_is_refused_with_nothing_written(trained, shards, flag, shown, fits):
    before = contents(trained)
    message = refusal(*tiny_resnet(shards, trained), *SAME, flag)
    assert shown in message
    assert (f"--allow_changes={flag[2:].partition('=')[0]}." in message) == fits
    assert contents(trained) == before


def test_refusing_a_fixed_change_needs_no_tensorflow(trained, shards):
    assert "tensorflow" not in imported_by(*tiny_resnet(shards, trained), "--seed=2", status=2)


def test_an_allowed_change_holds_from_then_on_and_promises_only_the_weights(toy_run):
    assert "Did you mean seed?" in refusal(TOY, f"--model_dir={toy_run}", "--seed=1", "--allow_changes=sede")
    assert "Guarantee: weights only" in toy(toy_run, "--seed=1", "--epochs=5", "--allow_changes=seed").stderr
    toy(toy_run, "--epochs=6")
    assert [(line["flags"]["seed"], line["guarantee"]) for line in history(toy_run)] == [
        (0, None),
        (1, "weights only"),
        (1, "exact"),
    ]


def test_a_launch_that_made_no_step_is_not_the_one_to_compare_with(toy_run):
    assert "Nothing left" in toy(toy_run, "--seed=1", "--allow_changes=seed").stderr
    assert hparams(toy_run)["seed"] == 0
    assert "Guarantee: exact" in toy(toy_run, "--seed=0", "--epochs=5").stderr


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("--intra_op_parallelism_threads=77", "threads changed from"), ("--use_xla", "kernels changed from")],
)
def test_other_numerics_promises_only_the_same_data(toy_run, flag, reason):
    assert f"Guarantee: same data, because {reason}" in toy(toy_run, "--epochs=5", flag, "--quiet").stderr
    assert history(toy_run)[1]["guarantee_reason"].startswith(reason)


def test_another_cpu_or_stack_promises_only_the_same_data(toy_run):
    path = toy_run / "history.jsonl"
    path.write_text(path.read_text().replace('"CPU": "', '"CPU": "older ').replace('"stack": "', '"stack": "older '))
    shown = toy(toy_run, "--epochs=5", "--dry_run").stdout
    assert "same data, because stack changed from older " in shown
    assert "; CPU changed from older " in shown


def test_moved_shards_are_the_same_data_and_one_changed_label_is_not(trained, shards, tmp_path):
    moved = shutil.copytree(shards, tmp_path / "moved")
    assert "Nothing left" in cli(*tiny_resnet(moved, trained), *SAME).stderr
    write_shard(moved / "train-00001-of-00002", [(jpeg(i), i % 4 if i != 25 else 0) for i in range(20, 32)])
    assert "the data (train) has other content" in refusal(*tiny_resnet(moved, trained), *SAME)
    shown = cli(*tiny_resnet(moved, trained), "--allow_changes=data", "--train_epochs=5", "--dry_run").stdout
    assert "weights only, because other examples follow" in shown


@pytest.mark.slow
def test_a_replaced_image_and_an_image_in_another_class_are_noticed(folders, run):
    words = [*tiny_resnet(folders, run), "--max_train_steps=1"]
    cli(*words)
    image = folders / "validation" / "ant" / "0.jpg"
    original = image.read_bytes()
    image.write_bytes(jpeg(999))
    assert "the data (validation) has other content" in refusal(*words)
    image.write_bytes(original)
    assert "Nothing left" in cli(*words).stderr
    (folders / "train" / "ant" / "8.jpg").rename(folders / "train" / "bee" / "0.jpg")  # The order stays.
    assert "the data (train) has other content" in refusal(*words)


def test_a_workload_without_fingerprints_gets_those_of_its_data_dir(run, tmp_path):
    (tmp_path / "a" / "deep").mkdir(parents=True)
    (tmp_path / "a" / "deep" / "labels.csv").write_text("1,2,3")
    toy(run, f"--data_dir={tmp_path / 'a'}", "--epochs=1")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / ".DS_Store").touch()
    toy(run, f"--data_dir={moved}", "--epochs=2")
    (moved / "deep" / "labels.csv").write_text("1,2,4")
    assert "the data (files) has other content" in refusal(TOY, f"--model_dir={run}", f"--data_dir={moved}")
    assert saved_steps(run) == [0, 2, 5]


def test_a_data_dir_that_holds_the_runs_is_compared_without_them(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "labels").write_text("1")
    for epochs in (1, 2):
        done = toy(tmp_path / "runs" / "a", f"--data_dir={tmp_path}", f"--epochs={epochs}")
    assert "exact, because seed, data," in done.stderr
    (tmp_path / "labels").write_text("2")
    assert "other content" in refusal(TOY, f"--model_dir={tmp_path / 'runs' / 'a'}", f"--data_dir={tmp_path}")


def test_the_current_folder_is_not_taken_for_data_and_the_guarantee_says_so(run, tmp_path):
    for epochs in (1, 2):
        done = toy(run, "--data_dir=.", f"--epochs={epochs}", cwd=tmp_path)
    assert "the examples have no fingerprint" in done.stderr


@pytest.mark.slow
def test_a_run_that_never_got_past_its_initial_weights_begins_anew_with_other_flags(run, tmp_path):
    refusal(TOY, f"--model_dir={run}", "--seed=1", "--old_style", "--fault=no_global_step")
    assert saved_steps(run) == [0]
    for folder in (run, tmp_path / "fresh"):
        assert "Starting at step 0" in toy(folder, "--seed=2", "--old_style", "--fault=", "--epochs=1").stderr
    assert not differing_weights(run, tmp_path / "fresh")
    assert [line["flags"]["seed"] for line in history(run)] == [1, 2]


def test_an_evaluation_with_other_flags_does_not_settle_an_owed_one(unbroken, toy_run):
    path = toy_run / "metrics.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    before = contents(toy_run)
    for flags in (["--eval_only", "--plain_input"], ["--epochs=0", "--seed=5"]):
        assert "not recorded" in toy(toy_run, *flags).stderr
    assert contents(toy_run) == before
    toy(toy_run)
    assert rows(toy_run, "eval") == rows(unbroken, "eval")
