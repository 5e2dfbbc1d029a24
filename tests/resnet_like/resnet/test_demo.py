import contextlib
import os
import pty
import re
import subprocess

import pytest
from support.command_line import PROGRAM, cli, environment, evaluated_steps, rows


def in_a_terminal(*words, cwd):
    screen, terminal = pty.openpty()
    env = environment(TERM="xterm", COLUMNS="80", TTY_INTERACTIVE="1")
    with subprocess.Popen([PROGRAM, *words], stdout=terminal, stderr=terminal, cwd=cwd, env=env) as process:
        os.close(terminal)
        output = b""
        with contextlib.suppress(OSError):  # How Linux reports the end of a terminal's output.
            while chunk := os.read(screen, 65536):
                output += chunk
    os.close(screen)
    assert process.returncode == 0, output
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", output.decode())


@pytest.mark.slow
def test_the_demo_learns_the_digits_and_shows_its_progress(tmp_path):
    shown = in_a_terminal("resnet", "--flagfile=flags/digits.flags", cwd=tmp_path)
    assert rows(tmp_path / "runs" / "digits", "eval")[-1]["accuracy"] >= 0.95
    assert re.search(r"━+ epoch \d+/12  step \d+/538  loss \d\.\d+  \d+ examples/s  \d+:\d\d left", shown)
    assert "runs/digits/model.ckpt-538" in shown


@pytest.mark.slow
def test_the_cifar_recipe_runs(folders, run):
    paths = [f"--data_dir={folders}", f"--model_dir={run}"]
    cli("resnet", "--flagfile=flags/cifar10.flags", *paths, "--batch_size=16", "--max_train_steps=2")
    assert evaluated_steps(run) == [2]
