"""The scripts' crash test, in short."""

import json
import sys

import pytest
from support.command_line import ROOT, command


@pytest.mark.slow
@pytest.mark.parametrize("script", ["best_exporter", "tf1_language_model"])
def test_kills_at_random_moments_change_nothing(script):
    words = ["-m", "benchmarks.script_crashes", "--kills=3", f"--scripts={script}"]
    report = json.loads(command(sys.executable, *words, cwd=ROOT).stdout)
    assert (report["kills"], report["faults"]) == (3, [])
    assert report["finished_runs"] >= 1
