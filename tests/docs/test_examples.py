"""Runs the examples of the manual. tests/api/test_existing_code.py runs those of how-to/workloads.md."""

import re
import sys
from pathlib import Path

import pytest
from support.command_line import ROOT, command, differing_weights, environment, history

DOCS = ROOT / "docs"
OMISSION = "…"


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def normalized(line):
    """Removes what differs between machines from a line of output: the host, the commit, numbers and column widths."""
    without_host = re.sub(r"(\d\d:\d\d:\d\d)  \S+", r"\1", line)
    without_commit = re.sub(r"  ([0-9a-f]{10}( \(dirty\))?|-)$", "", without_host)
    return " ".join(re.sub(r"\d+(\.\d+)?", "0", without_commit).split())


def run_console_block(block, folder):
    """Runs a block's commands in one shell, and checks that the output lines in the block are printed in that order."""
    lines = block.splitlines()
    commands = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    path = f"{Path(sys.executable).parent}:{environment()['PATH']}"
    # `timeout` ends the whole process group, so a failed block leaves no launch behind.
    script = "\n".join(["exec 2>&1", *commands])
    output = command("timeout", "300", "bash", "-ec", script, cwd=folder, env={"PATH": path}).stdout
    printed = map(normalized, output.splitlines())
    for line in lines:
        if not line.startswith("$ ") and line != OMISSION:
            assert normalized(line) in printed, f"The tutorial shows\n{line}\nbut the commands printed\n{output}"


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    files = {code.split()[1]: code for code in code_blocks("tutorial.md", "python")}
    for name, code in files.items():
        (tmp_path / name).write_text(code)
    for block in code_blocks("tutorial.md", "console"):
        run_console_block(block, tmp_path)

    killed, unbroken = tmp_path / "runs" / "killed", tmp_path / "runs" / "unbroken"
    assert [end["ended"] for end in history(killed, "end")] == ["killed", "finished", "finished"]
    assert 0 < history(killed)[1]["first_step"] < 2000
    assert differing_weights(killed / "model.ckpt-2000", unbroken) == []
    assert {name: (tmp_path / "restored" / name).read_text() for name in files} == files


@pytest.mark.slow
def test_the_example_of_enable_estimator_provides_an_estimator():
    (example,) = code_blocks("how-to/scripts.md", "python")
    command(sys.executable, "-c", example + "import tensorflow as tf; assert callable(tf.estimator.Estimator.train)")
