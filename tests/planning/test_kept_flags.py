"""A flag that is left off keeps its recorded value."""

import json

import pytest
from absl import flags
from planned import Own, launched, planned
from support.command_line import FOUR_EPOCHS, cli, differing_weights, history, hparams, saved_steps, tiny_resnet

from estimator_harness import Flags, Schedule, UsageError, flag


@pytest.mark.slow
def test_the_folder_alone_resumes_from_anywhere_to_the_same_weights_and_prunes_nothing(finished, shards, run):
    own = [*FOUR_EPOCHS, "--max_train_steps=8", "--keep_checkpoint_max=0", "--save_checkpoints_steps=1"]
    cli(*tiny_resnet(shards.name, run), *own, cwd=shards.parent)
    said = cli("resnet", "--model_dir=.", "--max_train_steps=", cwd=run).stderr
    (line,) = (line for line in said.splitlines() if line.startswith("Kept from"))
    assert "--base_learning_rate=0.05" in line
    assert "--momentum" not in line
    assert not differing_weights(run, finished[0])
    assert saved_steps(run) == list(range(33))
    assert [change["flag"] for change in history(run)[1]["changes"]] == ["max_train_steps"]
    assert hparams(run)["data_dir"] == str(shards)


def test_values_come_from_the_last_launch_that_trained_and_origins_name_the_one_that_set_them(run, tmp_path):
    (tmp_path / "f").write_text("--rate=0.5")
    launched(run, f"--flagfile={tmp_path / 'f'}", "--export_dir=out", "--allow_changes=seed", saves=10)
    launched(run, "--epochs=9", "--fold=1", "--allow_changes=fold", ended=None)
    launched(run, "--eval_only", "--rate=7")
    launched(run, "--steps=3", "--rate=8", ended="finished")
    settings = launched(run, saves=20).settings
    assert (settings.rate, settings.epochs, settings.fold, settings.steps) == (0.5, 9, 1, None)
    assert (settings.export_dir, settings.allow_changes) == (None, ())
    assert (settings.was_given("rate"), settings.is_kept("rate"), settings.was_given("folds")) == (True, True, False)
    launched(run, saves=30)
    assert history(run)[-1]["origins"].items() >= {
        ("rate", f"kept from launch 1: flagfile {tmp_path / 'f'}"),
        ("epochs", "kept from launch 2: command line"),
        ("seed", "kept from launch 1: drawn"),
        ("folds", "default"),
    }


def test_a_run_that_was_killed_before_its_first_checkpoint_keeps_its_flags(run):
    launched(run, "--rate=0.5", ended=None)
    settings = planned(run).settings
    assert (settings.rate, settings.has_record, settings.trained_on) == (0.5, False, {})


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ("--steps=30", "--epochs=9", {"steps": None}),
        ("--steps=30", "--epochs=4", {"steps": None}),
        ("--steps=30 --epochs=9", "--epochs=9 --rate=0.3", {"steps": 30}),
        ("--epochs=9", "--steps=500", {"epochs": 9}),
        ("--save_checkpoints_steps=3", "--save_every=2", {"save_checkpoints_steps": None}),
        ("--save_checkpoints_steps=3", "--epochs=9", {"save_checkpoints_steps": 3}),
        ("--rate=0.5", "--preset=fast", {"rate": 0.9}),
        ("--rate=0.5 --preset=fast", "--preset=fast", {"rate": 0.5}),
        ("--preset=fast", "--epochs=9", {"rate": 0.9}),
        ("--preset=fast", "--preset=none", {"rate": 0.1}),
        ("--words=50", "--epochs=9", {"words": 49}),
        ("--logical_cpus=2", "--num_gpus=1", {"logical_cpus": 1, "batch_size": 4}),
        ("--steps=30 --rate=0.5", "--steps= --reset_flags=rate", {"steps": None, "rate": 0.1}),
        ("--rate=0.5", "--clean", {"rate": 0.1}),
    ],
)
def test_what_a_second_launch_keeps(run, first, second, wanted):
    launched(run, *first.split(), saves=10)
    (run / ".estimator-harness.lock").touch()
    assert wanted.items() <= planned(run, *second.split()).settings.items()


def test_a_refusal_says_which_flag_came_from_the_record(run):
    launched(run, "--fold=3", saves=10)
    with pytest.raises(UsageError, match=r"record sets --fold=3\..*--reset_flags=fold"):
        planned(run, "--folds=2")


def test_a_per_replica_batch_size_keeps_the_global_batch(run):
    launched(run, "--batch_size=3", saves=10, ranks=2)
    assert planned(run).data.batch_size == planned(run, ranks=3).data.batch_size == 6
    with pytest.raises(UsageError, match="3 on each of 2 replicas -> 3 on each of 4"):
        planned(run, ranks=4)
    with pytest.raises(UsageError, match="has 40 steps on 2 replica"):
        planned(run, schedule=lambda settings, _: Schedule(80 // settings.replica_count))


def test_paths_are_found_from_another_folder_and_words_are_left_alone(run, tmp_path, monkeypatch):
    (tmp_path / "books").mkdir()
    (tmp_path / "words.txt").touch()
    monkeypatch.chdir(tmp_path)
    launched(run, "--vocabulary=words.txt", "--corpus=books", saves=10)
    monkeypatch.chdir(run)
    plan = launched(run, saves=20)
    assert (plan.settings.vocabulary, plan.settings.corpus, plan.changes) == (str(tmp_path / "words.txt"), "books", [])
    monkeypatch.chdir(tmp_path)
    assert planned(run, "--vocabulary=words.txt").changes == []


def test_a_secret_is_asked_for(run):
    launched(run, "--pin=1234", "--options=lr=1,api_key=hunter2hunter2", saves=10)
    for words in ([], ["--eval_only"]):
        with pytest.raises(UsageError, match=r"--options=lr=1,api_key=<redacted>\. Give that flag again"):
            planned(run, "--pin=1234", *words)
    with pytest.raises(UsageError, match="--pin is a secret"):
        planned(run, "--options=")
    assert planned(run, "--options=", "--reset_flags=pin").settings.pin == 0


def test_a_script_s_own_flags_are_kept_even_if_their_default_is_edited(run):
    def script(default):
        values = flags.FlagValues()
        flags.DEFINE_float("decay", default, "", flag_values=values)
        flags.DEFINE_multi_integer("sizes", [1], "", flag_values=values)
        return values

    launched(run, "--sizes=2", "--sizes=3", saves=10, flags=[Own, script(0.5)])
    planned(run, flags=[Own, values := script(0.7)])
    assert (values.decay, values.sizes) == (0.5, [2, 3])


def test_a_replay_has_the_kept_flags(run, tmp_path):
    launched(run, "--rate=0.5", "--words=50", saves=10)
    plan = launched(run, saves=20)
    (run / "hparams.json").write_text(json.dumps(plan.recorded_flags))
    settings = planned(tmp_path / "again", f"--hparams_from={run}").settings
    assert (settings.rate, settings.words, settings.seed) == (0.5, 49, plan.settings.seed)


class Added(Flags):
    activation: str = flag("relu", network=True)
    ramp: int = flag(0)


def test_a_flag_that_was_added_since_is_compared_with_its_default(run):
    launched(run, saves=5)
    assert planned(run, "--activation=relu", flags=[Own, Added]).changes == []
    assert list(map(str, planned(run, "--ramp=3", flags=[Own, Added]).changes)) == ["--ramp: 0 -> 3"]
    with pytest.raises(UsageError, match="--activation: relu -> gelu"):
        planned(run, "--activation=gelu", flags=[Own, Added])


class Outputs(Flags):
    log_file: str = flag("log.json", replayed=False, kept=True)
    answers: str | None = flag(None, replayed=False)


def test_the_run_s_own_log_is_kept_and_other_outputs_are_not(run):
    launched(run, "--log_file=mine.json", "--answers=out", saves=5, flags=[Own, Outputs])
    settings = planned(run, flags=[Own, Outputs]).settings
    assert (settings.log_file, settings.answers) == ("mine.json", None)
