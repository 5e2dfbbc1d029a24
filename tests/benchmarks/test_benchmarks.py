"""That the benchmarks measure what they say. No speed of the product is asserted."""

import sys

import pytest
from support.command_line import ROOT, command

from benchmarks.figures import Figure
from benchmarks.running import Failed, Program, take_turns
from estimator_harness.compat import is_classic

TRAINER = """
import sys, time
from benchmarks.stamps import stamp
name, seconds, parameters, loss, diary = sys.argv[1:]
stamp("parameters", parameters)
while True:
    time.sleep(float(seconds))
    with open(diary, "a") as file:
        file.write(name)
    stamp("step", loss)
"""


@pytest.fixture
def trainer(tmp_path):
    def program(name, seconds=0.01, parameters=5, loss=1):
        return Program(
            [sys.executable, "-c", TRAINER, name, *map(str, (seconds, parameters, loss)), tmp_path / "diary"]
        )

    return program


def test_programs_take_turns_and_a_pause_is_not_counted(trainer, tmp_path):
    seconds = take_turns({"a": trainer("a", 0.02), "b": trainer("b", 0.2)}, turns=3, steps=3, warm_up=1)
    assert [len(series) for series in seconds.values()] == [3, 3]
    assert 0.02 <= min(seconds["a"]) <= max(seconds["a"]) < 0.2 <= min(seconds["b"])
    assert (tmp_path / "diary").read_text().count("ab") == 3  # Side by side, each of b's steps would follow one of a's.


@pytest.mark.parametrize(
    ("fault", "message"),
    [({"parameters": 6}, "numbers of parameters"), ({"loss": "nan"}, "diverged"), ({"seconds": -1}, "non-negative")],
)
def test_an_unfair_or_broken_comparison_gives_no_figure(trainer, fault, message):
    with pytest.raises(Failed, match=message):
        take_turns({"a": trainer("a"), "b": trainer("b", **fault)}, turns=1, steps=1)


def test_a_ratio_is_the_median_of_its_pairs_and_a_miss_is_marked():
    figure = Figure("x", "s", ours=[1, 30, 4], theirs=[2, 10, 8])
    assert figure._replace(at_most=0.5).row() == "| x | 4 s | 8 s | 0.50 | 0.50 to 1.75 | ≤ 0.5 |"
    assert figure._replace(at_most=0.4).row().endswith("| ≤ 0.4, **missed** |")
    assert figure._replace(at_least=0.6).row().endswith("| ≥ 0.6, **missed** |")


@pytest.mark.parametrize(("word", "message"), [("speed", "Choose from pytorch"), ("--cifar=docs", "docs has no train")])
def test_mistakes(word, message):
    assert message in command(sys.executable, "-m", "benchmarks", word, status=2, cwd=ROOT).stderr


@pytest.mark.full_size
@pytest.mark.skipif(not is_classic(), reason="plain Estimator needs the classic stack")
def test_the_quick_mode_gives_a_row_for_each_measure():
    printed = command(sys.executable, "-m", "benchmarks", "--quick", "estimator", "step", "input", cwd=ROOT).stdout
    rows = [line.split(" | ") for line in printed.splitlines() if line.startswith("| ")][1:]
    assert [row[0].split(",")[0] for row in rows] == ["| ResNet-20", "| Step", "| Input of 224² from shards"]
    assert all(float(row[3]) > 0 for row in rows)
