"""Flags that come from a record: `--hparams_from`, a checkpoint's own, and an original trainer's."""

import json
import shutil

import pytest
from support.command_line import (
    TESTS,
    TOY,
    cli,
    contents,
    differing_weights,
    evaluated_steps,
    history,
    hparams,
    refusal,
    rows,
    saved_steps,
    tiny_resnet,
    toy,
)

ORIGINAL = TESTS / "reference" / "resnet" / "original_hparams.json"


@pytest.mark.slow
def test_a_replay_gives_the_same_weights_and_never_touches_the_source(finished, trained, tmp_path):
    source = {**hparams(trained), "clean": True, "export_dir": str(tmp_path / "out"), "model_dir": str(trained)}
    (trained / "hparams.json").write_text(json.dumps(source))
    before = contents(trained)
    done = cli("resnet", f"--hparams_from={trained}", f"--model_dir={tmp_path / 'again'}")
    assert "Warning" not in done.stderr
    assert not differing_weights(tmp_path / "again", finished[0])
    assert hparams(tmp_path / "again")["clean"] is False
    assert history(tmp_path / "again")[0]["origins"]["seed"] == f"hparams_from {trained}"
    assert (contents(trained), (tmp_path / "out").exists()) == (before, False)


def test_later_flags_override_a_replay_and_earlier_ones_yield_with_a_warning(unbroken, run):
    done = toy(run, "--rate=9", f"--hparams_from={unbroken / 'hparams.json'}", "--epochs=1")
    assert "overrides the earlier --rate with --rate=0.05" in done.stderr
    assert (hparams(run)["rate"], hparams(run)["seed"], saved_steps(run)) == (0.05, 0, [0, 2])


def test_a_replay_of_a_run_that_changed_on_the_way_says_so(toy_run, tmp_path):
    toy(toy_run, "--epochs=5", "--rate=0.01")
    assert "changed epochs, rate at step 10" in toy(tmp_path / "again", f"--hparams_from={toy_run}", "--dry_run").stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"rate": "fast"}', "--rate=fast: expected a number"),
        ('{"epochs": null}', "--epochs=: expected a single value"),
        ('{"n_vocab": 5}', "holds no flag of toy"),
        ("--rate=1", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_replayed(run, tmp_path, content, message):
    (tmp_path / "flags.json").write_text(content)
    assert message in refusal(TOY, f"--model_dir={run}", f"--hparams_from={tmp_path / 'flags.json'}")


def test_an_original_trainer_s_file_replays(shards, run):
    flags = [f"--data_dir={shards}", "--batch_size=4", "--resnet_size=8", "--max_train_steps=1"]
    done = cli("resnet", f"--hparams_from={ORIGINAL}", f"--model_dir={run}", *flags)
    assert "is no flag" not in done.stderr
    assert "has no effect" not in done.stderr
    wanted = {"zero_gamma": True, "base_learning_rate": 0.001, "preprocessing_type": "imagenet_032", "num_classes": 102}
    assert wanted.items() <= hparams(run).items()


@pytest.mark.parametrize("place", ["", "periodical"])
def test_evaluation_needs_only_the_folder(trained, place):
    done = cli("resnet", "--eval_only", f"--model_dir={trained / place}")
    assert json.loads(done.stdout) == rows(trained, "eval")[-1]


def test_export_needs_neither_the_flags_nor_the_data(trained, tmp_path):
    path = trained / "history.jsonl"
    path.write_text(path.read_text().replace('"data_dir": "/', '"data_dir": "/gone/'))
    cli("resnet", "--export_only", f"--model_dir={trained}", f"--export_dir={tmp_path / 'out'}")
    assert len(list(tmp_path.glob("out/*/*/*/saved_model.pb"))) == 2


@pytest.mark.slow
def test_evaluation_finds_relative_data_from_elsewhere_and_prefers_data_that_is_named(folders, shards, tmp_path):
    cli(*tiny_resnet(folders.name, "a"), "--mts=1", cwd=tmp_path)
    assert "Found 10 validation" in cli("resnet", "--eval_only", f"--model_dir={tmp_path / 'a'}").stderr
    cli(*tiny_resnet(folders, "b"), "--mts=1", "--use_synthetic_data", "--num_classes=4", cwd=tmp_path)
    done = cli("resnet", "--eval_only", f"--model_dir={tmp_path / 'b'}", f"--data_dir={shards}")
    assert "Found 10 validation" in done.stderr


@pytest.mark.slow
def test_a_warm_start_takes_the_network_from_its_source_and_keeps_it_on_resume(trained, shards, tmp_path):
    tuned = tmp_path / "tuned"
    words = [word for word in tiny_resnet(shards, tuned) if not word.startswith("--resnet_size")]
    words += [f"--pmcp={trained / 'best'}", "--num_classes=7"]
    assert "warm-start checkpoint: --resnet_size=8." in cli(*words, "--mts=1").stderr
    assert hparams(tuned)["base_learning_rate"] == 0.01
    shutil.rmtree(trained)
    assert "Guarantee: exact" in cli(*words, "--mts=2").stderr


@pytest.mark.slow
def test_a_replay_starts_from_the_exact_checkpoint_of_the_warm_start(toy_run, tmp_path):
    tuned, again, workload = tmp_path / "tuned", tmp_path / "again", f"{TOY}:with_warm_start"
    toy(tuned, f"--start_from={toy_run}", "--epochs=1", workload=workload)
    toy(tuned, "--epochs=2", "--start_from=ignored", workload=workload)
    toy(toy_run, "--epochs=5")
    toy(again, f"--hparams_from={tuned}", workload=workload)
    assert not differing_weights(again, tuned)
    assert f"{toy_run}/model.ckpt-10" in cli("audit", "show", tuned / "best").stdout
    start = json.loads(cli("audit", "diff", toy_run, tuned, "--json").stdout)["start"]
    assert start == {"warm_start": [None, f"{toy_run}/model.ckpt-10"]}


def test_a_replay_leaves_out_a_launch_that_saved_nothing(unbroken, toy_run, tmp_path):
    toy(toy_run, "--epochs=8", "--rate=1e38", status=1)
    assert "Warning" not in toy(tmp_path / "again", f"--hparams_from={toy_run}").stderr
    assert not differing_weights(tmp_path / "again", unbroken)


def test_a_recorded_data_dir_is_the_run_s_own_and_a_change_in_it_is_reported(run, tmp_path):
    for name in "AB":
        (tmp_path / name / "data").mkdir(parents=True)
        (tmp_path / name / "data" / "labels").write_text(name)
    toy(run, "--data_dir=data", "--epochs=1", cwd=tmp_path / "A")
    assert "Warning" not in toy(run, "--eval_only", cwd=tmp_path / "B").stderr
    shutil.rmtree(tmp_path / "A")
    for folder, flag in ((run, "--eval_only"), (tmp_path / "again", f"--hparams_from={run}")):
        assert "has other content than in the recorded run" in toy(folder, flag, "--dry_run", cwd=tmp_path / "B").stderr


def test_a_resume_from_step_0_does_not_load_the_warm_start_again(toy_run, tmp_path):
    tuned, workload = tmp_path / "tuned", f"{TOY}:with_warm_start"
    toy(tuned, f"--start_from={toy_run}", "--epochs=1", workload=workload)
    unbroken = shutil.copytree(tuned, tmp_path / "unbroken")
    shutil.rmtree(toy_run)
    for path in tuned.glob("model.ckpt-2.*"):
        path.unlink()
    assert "Resuming from step 0" in toy(tuned, f"--start_from={toy_run}", "--epochs=1", workload=workload).stderr
    assert not differing_weights(tuned, unbroken)


@pytest.fixture
def left_by_the_original(finished, shards, run):
    run.mkdir()
    for path in finished[0].glob("model.ckpt-24.*"):
        shutil.copy(path, run)
    (run / "model.ckpt-24.meta").write_bytes(b"a graph")
    (run / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-24"\n')
    given = {"rs": "8", "resnet_size": "8", "bs": 4, "batch_size": 4, "dataset_name": None, "zero_gamma": False}
    given |= {"mts": None, "max_train_steps": None, "bn_momentum": 0.5, "data_dir": str(shards), "dd": str(shards)}
    given |= dict.fromkeys(("pwlrb", "piecewise_lr_boundary_epochs"), ("1", "2"))
    (run / "hparams.json").write_text(json.dumps({**json.loads(ORIGINAL.read_text()), **given}))
    return run


def test_an_original_trainer_s_folder_is_adopted_and_its_record_kept(left_by_the_original, shards):
    run = left_by_the_original
    before = contents(run)
    words = [*tiny_resnet(shards, run), "--blr=0.001", "--pwlrb=1,2", "--train_epochs=4"]
    assert "--batch_size: 4 -> 8" in refusal(*words, "--batch_size=8")
    assert contents(run) == before

    done = cli(*words)
    assert "Resuming from step 24 of 32" in done.stderr
    assert "Guarantee: weights only" in done.stderr
    assert (run / "hparams.original.json").read_bytes() == before["hparams.json"]
    adopted, ours = history(run)
    assert (adopted["mode"], adopted["flags"]["piecewise_lr_boundary_epochs"]) == ("adopted", [1, 2])
    assert not {"bs", "logtostderr", "?"} & set(adopted["flags"])
    assert ours["changes"] == [{"flag": "train_epochs", "kind": "tracked", "before": 3, "after": 4}]
    assert evaluated_steps(run) == [24, 32]
    shown = json.loads(cli("audit", "show", run, "--json").stdout)
    assert [launch["made_steps"] for launch in shown["launches"]] == [[1, 24], [25, 32]]


def test_an_original_trainer_s_folder_is_audited_and_evaluated_as_it_is(left_by_the_original, finished):
    run = left_by_the_original
    shown = json.loads(cli("audit", "show", run, "--json").stdout)
    assert (shown["workload"], shown["step"], shown["flags"]["batch_size"]["value"]) == ("resnet", 24, 4)
    assert not {"bs", "momentum", "logtostderr"} & set(shown["flags"])
    (run / "hparams.json").write_text(json.dumps({**hparams(run), "mixup_type": 1, "hooks": ["ProfilerHook"]}))
    record = (run / "hparams.json").read_bytes()
    assert json.loads(cli("resnet", "--eval_only", f"--model_dir={run}").stdout) == rows(finished[0], "eval")[2]
    assert (run / "hparams.json").read_bytes() == record
