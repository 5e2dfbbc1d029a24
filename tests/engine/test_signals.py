"""Sends SIGTERM, SIGINT and SIGUSR1 in each phase of a launch, and starts two launches in one folder."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.command_line import (
    PROGRAM,
    ROOT,
    SUPPORT,
    TOY,
    Launched,
    cli,
    command,
    contents,
    differing_weights,
    environment,
    history,
    refusal,
    rows,
    saved_steps,
    toy,
)


def hanging(run, place, *flags):
    launched = Launched(TOY, f"--model_dir={run}", "--seed=0", f"--hang_in={place}", *flags)
    launched.until(Path(f"{run}.hangs").exists)
    return launched


def release(run):
    Path(f"{run}.go").touch()


def printed_command(done):
    return shlex.split(done.stderr.rpartition("To continue")[2].partition("\n")[2])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_within_a_step_finishes_it_and_prints_a_command_that_continues(unbroken, run, number):
    with hanging(run, "step", "--clean", "True", "--title", "it's mine") as launched:
        launched.signal(number)
        release(run)
        done = launched.wait(75)
    assert f"Stopped by {number.name} with step 4 saved" in done.stderr
    assert (history(run, "end")[0]["signal"], history(run, "end")[0]["last_step"]) == (number.name, 4)
    words = printed_command(done)
    assert words == [PROGRAM, TOY, f"--model_dir={run}", "--seed=0", "--hang_in=step", "--title", "it's mine"]
    assert "Resuming from step 4" in cli(*words[1:]).stderr
    assert not differing_weights(run, unbroken)
    assert rows(run, "eval") == rows(unbroken, "eval")


def test_the_printed_command_undoes_a_flagfile_s_clean(run, tmp_path):
    (tmp_path / "recipe").write_text("--clean\n")
    words = printed_command(toy(run, f"--flagfile={tmp_path / 'recipe'}", "--signal_in=train", status=75))
    assert "Resuming from step 3" in cli(*words[1:], "--signal_in=").stderr


def test_a_signal_while_the_data_is_read_stops_at_once_and_writes_nothing(toy_run):
    before = contents(toy_run)
    with hanging(toy_run, "data", "--clean") as launched:
        launched.signal(signal.SIGTERM)
        done = launched.wait(75, seconds=30)
    assert "--clean has deleted nothing" in done.stderr
    assert "To continue" not in done.stderr
    assert contents(toy_run) == before


def test_a_signal_while_the_graph_is_built_writes_nothing(run):
    with hanging(run, "graph") as launched:
        launched.signal(signal.SIGUSR1)
        release(run)
        assert "Traceback" not in launched.wait(75).stderr
    assert not run.exists()


def test_a_signal_does_not_wait_until_a_plain_input_has_been_read_forward(run):
    words = [SUPPORT / "workloads" / "unrepeatable.py", f"--model_dir={run}", "--plain_input"]
    cli(*words, "--steps=900")
    with Launched(*words, "--steps=1000", "--slow_input") as launched:
        launched.until(Path(f"{run}.hangs").exists)
        launched.signal(signal.SIGTERM)
        assert "with step 900 saved" in launched.wait(75, seconds=45).stderr


@pytest.mark.slow
def test_a_signal_while_tensorflow_is_imported(run):
    words = [PROGRAM, "resnet", "--flagfile=flags/digits.flags", f"--model_dir={run}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment()) as process:
        while "libtensorflow" not in Path(f"/proc/{process.pid}/maps").read_text():
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()
        stderr = process.communicate()[1]
    assert (process.returncode, stderr.splitlines()[-1].strip()) == (75, shlex.join(words))
    assert not run.exists()


def test_a_second_sigint_does_not_wait_for_the_step(unbroken, run):
    with hanging(run, "step") as launched:
        launched.until(lambda: 2 in saved_steps(run))
        launched.signal(signal.SIGINT)
        time.sleep(0.3)
        launched.signal(signal.SIGINT)
        assert "Stopped at once" in launched.wait(1, seconds=30).stderr
    toy(run, "--hang_in=")
    assert not differing_weights(run, unbroken)


@pytest.mark.slow
def test_a_live_folder_is_refused_to_writers_and_a_dead_one_is_not(unbroken, run):
    with hanging(run, "step") as launched:
        launched.until(lambda: (run / "best" / "best_checkpoints").exists() and rows(run, "eval"))
        before = contents(run)
        assert f"in use by another launch (last recorded: process {history(run)[0]['pid']} on" in refusal(
            TOY, f"--model_dir={run}", "--clean"
        )
        assert '"step": 2' in toy(run, "--eval_only", "--hang_in=").stdout
        assert "in use by another launch" in toy(run, "--dry_run").stderr
        assert '"status": "running"' in cli("audit", "show", run, "--json").stdout
        assert contents(run) == before
        launched.signal(signal.SIGKILL)
        launched.wait(-signal.SIGKILL)
    assert '"status": "killed"' in cli("audit", "show", run, "--json").stdout
    toy(run, "--hang_in=")
    assert [(line["ended"], line["last_step"]) for line in history(run, "end")] == [("killed", 2), ("finished", 10)]
    assert not differing_weights(run, unbroken)


def test_a_reader_whose_checkpoint_is_pruned_says_so(toy_run):
    with hanging(toy_run, "evaluation graph", "--eval_only") as launched:
        for path in toy_run.glob("model.ckpt-10.*"):
            path.unlink()
        release(toy_run)
        assert launched.wait(1).stderr.startswith("Error: Another launch has just pruned")


def test_of_two_launches_that_start_together_in_a_new_folder_only_one_trains(run):
    with hanging(run, "graph") as slower:
        toy(run, "--seed=1")
        before = contents(run)
        release(run)
        assert "in use by another launch" in slower.wait(2).stderr
    assert contents(run) == before


@pytest.mark.parametrize(("name", "status", "stdout"), [("USR1", 0, "requeue 7\n"), ("TERM", 75, "")])
def test_the_slurm_script_in_the_docs_requeues_at_the_time_limit_and_not_when_cancelled(tmp_path, name, status, stdout):
    page = (ROOT / "docs" / "how-to" / "resuming.md").read_text()
    stand_ins = {
        "job.sh": page.split("```bash\n")[1].split("```")[0],
        # Slurm's signal reaches the batch shell, and the harness takes a moment to save.
        "run.sh": f'trap "sleep 0.3; exit 75" {name}; sleep 0.3; kill -{name} $PPID; sleep 9 >&- 2>&- & wait',
        "scontrol": 'echo "$@"',
    }
    for file, script in stand_ins.items():
        (tmp_path / file).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / file).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{environment()['PATH']}", "SLURM_JOB_ID": "7"}
    assert command("./job.sh", cwd=tmp_path, env=env, status=status).stdout == stdout


@pytest.mark.slow
def test_a_signal_still_saves_when_the_reader_of_stderr_is_gone(run):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PROGRAM, TOY, f"--model_dir={run}", "--signal_in=train"], stderr=writer, env=environment())
    assert (done.returncode, saved_steps(run)[-1]) == (75, 3)
