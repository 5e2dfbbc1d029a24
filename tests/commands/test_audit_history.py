"""What `history.jsonl` and TensorBoard's HParams tab hold."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf
from support.command_line import TOY, cli, command, contents, history, hparams, refusal, toy
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

SECRET = "hunter2-xyz"


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def tensorboard_flags(run):
    (content,) = EventAccumulator(str(run)).Reload().PluginTagToContent(metadata.PLUGIN_NAME).values()
    values = metadata.parse_session_start_info_plugin_data(content).hparams
    return {name: getattr(value, value.WhichOneof("kind")) for name, value in values.items()}


def test_a_launch_records_what_ran_where_and_how_it_ended(finished):
    run, done = finished
    (start,), (end,) = history(run), history(run, "end")
    assert (start["format"], start["workload"], start["argv"]) == (1, "resnet", done.args)
    assert (start["first_step"], end["last_step"], end["ended"]) == (0, 32, "finished")
    assert start["flags"] == hparams(run)
    origins = {"seed": "command line", "momentum": "default", "num_classes": "data", "num_gpus": "machine"}
    assert origins.items() <= start["origins"].items()
    assert start["packages"]["tensorflow"] == tf.__version__
    assert start["environment"]["TF_CPP_MIN_LOG_LEVEL"] == "3"
    assert start["hardware"]["cores"] >= 1
    assert re.fullmatch(r"32 images, sha256 \w{64}", start["data"]["train"])


def test_the_workload_s_commit_and_edits_are_recorded(run, tmp_path):
    (lab := tmp_path / "lab").mkdir()
    shutil.copy(TOY, lab / "model.py")
    git = ["git", "-C", lab, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "first"]):
        command(*git, *words)
    toy(run, "--epochs=1", workload=lab / "model.py")
    with (lab / "model.py").open("a") as file:
        file.write("# edited\n")
    assert "The workload's code has changed" in toy(run, "--epochs=2", workload=lab / "model.py").stderr
    clean, dirty = (line["code"] for line in history(run))
    assert clean["workload"] == {
        "commit": subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip(),
        "dirty": False,
    }
    assert dirty["workload"]["dirty"]
    assert clean["workload_file"] != dirty["workload_file"]


def test_any_value_is_recorded_as_strict_json_and_replays(run, tmp_path):
    (tmp_path / "odd").write_text('--colour=blue\n--title=naïve 猫 "x"\n', encoding="utf-8")
    flags = [f"--flagfile={tmp_path / 'odd'}", "--folder=a/b", "--limit=nan", '--tags="a,b",c']
    toy(run, *flags, "--epochs=1")
    wanted = {"colour": "BLUE", "title": 'naïve 猫 "x"', "folder": "a/b", "limit": "nan", "tags": ["a,b", "c"]}
    assert wanted.items() <= strictly((run / "hparams.json").read_text()).items()
    start, _ = map(strictly, (run / "history.jsonl").read_text().splitlines())
    assert start["origins"]["colour"] == f"flagfile {tmp_path / 'odd'}"
    assert tensorboard_flags(run)["title"] == wanted["title"]
    assert re.findall("Changed.*: (--.*):", toy(run, *flags, "--epochs=2").stderr) == ["--epochs"]
    toy(tmp_path / "again", f"--hparams_from={run}")
    assert wanted.items() <= hparams(tmp_path / "again").items()


def test_no_secret_reaches_the_folder_or_the_log(run, tmp_path):
    flags = [f"--hub-token={SECRET}", "-t", SECRET, "--pin=918273645", "--pad_token_id=7", "--undefok=db_password"]
    flags += [
        f"--db_password={SECRET}",
        f"--title=sql://me:{SECRET}@localhost/db?a=1&token={SECRET}",
        f"--tags=https://{SECRET}@localhost",
        "--signal_in=train",
    ]
    done = toy(run, *flags, env={"HOROVOD_SECRET_KEY": SECRET, "TF_VAR_x": SECRET, "OTHER": SECRET}, status=75)
    everything = b"".join(contents(run).values()) + done.stderr.encode()
    assert SECRET.encode() not in everything
    assert b"918273645" not in everything
    assert "with each <redacted> filled in" in done.stderr
    assert (hparams(run)["hub_token"], hparams(run)["pad_token_id"]) == ("<redacted>", 7)
    replayed = toy(tmp_path / "again", f"--hparams_from={run}", "--signal_in=", "--dry_run")
    assert "--hub_token is a secret, and was not recorded" in replayed.stderr


def test_a_password_in_the_url_of_a_replayed_run_is_not_recorded(unbroken, run, tmp_path):
    shutil.copytree(unbroken, tmp_path / f"me:{SECRET}@localhost")
    toy(run, f"--hparams_from=file://me:{SECRET}@localhost", "--steps=1", cwd=tmp_path)
    assert history(run)[0]["origins"]["seed"] == "hparams_from file://me:<redacted>@localhost"
    assert SECRET.encode() not in b"".join(contents(run).values())


def test_tensorboard_shows_the_flags_in_force(toy_run):
    assert tensorboard_flags(toy_run)["rate"] == 0.05
    toy(toy_run, "--epochs=5", "--rate=0.01")
    assert {"rate": 0.01, "epochs": 5, "use_xla": False}.items() <= tensorboard_flags(toy_run).items()


def test_a_line_that_a_kill_cut_short_is_dropped_and_other_damage_is_named(toy_run):
    path = toy_run / "history.jsonl"
    whole = path.read_text()
    path.write_text(whole + '{"format": 1, "eve')
    toy(toy_run)
    assert path.read_text().startswith(whole)
    assert [line["launch"] for line in history(toy_run)] == [1, 2]
    path.write_text(whole + "oops\n")
    assert "history.jsonl, line 3" in refusal(TOY, f"--model_dir={toy_run}")
    path.write_text(whole.replace('"format": 1', '"format": 2'))
    assert "from a newer estimator-harness" in refusal("audit", "show", toy_run)


OWN_LOOP = """
from absl import app, flags
from estimator_harness import config_utils
flags.DEFINE_string("model_dir", None, "")
flags.DEFINE_string("api_token", None, "", short_name="a")
flags.DEFINE_list("rates", [1, 0.1], "")
app.run(lambda argv: config_utils.dump_hparam())
"""


@pytest.mark.slow
def test_dump_hparam_keeps_the_earlier_record_and_reports_changes(unbroken, run, tmp_path):
    (tmp_path / "train.py").write_text(OWN_LOOP)
    run.mkdir()
    (run / "hparams.json").write_text(json.dumps({"model_dir": "x", "rates": ["1", "0.5"]}))
    for path in unbroken.glob("model.ckpt-5.*"):
        shutil.copy(path, run)
    done = command(sys.executable, tmp_path / "train.py", f"--model_dir={run}", "--rates=1,0.2", "-a", SECRET)
    assert "Changed from step 5 on: --rates: 1.0,0.5 -> 1.0,0.2" in done.stderr
    assert SECRET.encode() not in b"".join(contents(run).values())
    assert [line["mode"] for line in history(run)] == ["adopted", "script"]
    assert list(history(run)[1]["code"]["files"]) == ["train.py"]
    assert "--rates" in cli("audit", "show", run).stdout
