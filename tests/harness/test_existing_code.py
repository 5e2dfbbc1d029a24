"""A `model_fn` and an `input_fn` that were written for absl's `FLAGS`, as a workload and from Python."""

import json
import re
import sys

import pytest
from absl import flags
from as_a_team import assert_close_weights, needs_horovod, on_ranks
from as_a_user import (
    ROOT,
    cli,
    command,
    differing_weights,
    evaluated_steps,
    history,
    hparams,
    refusal,
    rows,
    saved_steps,
    weights,
)

import estimator_harness
from estimator_harness import UsageError
from estimator_harness.options.common import Checkpoints, Run
from estimator_harness.options.flag_set import FlagSet


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The files of the docs' page, each named in its first line."""
    folder = tmp_path_factory.mktemp("example")
    page = (ROOT / "docs" / "workloads.md").read_text()
    for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", page, re.DOTALL):
        (folder / name).write_text(code)
    return folder


@pytest.fixture(scope="module")
def wine(example):
    cli("wine.py", "--model_dir=first", "--learning_rate=0.02", "--seed=0", cwd=example)
    return example / "first"


def test_the_docs_example_learns_and_is_audited(wine):
    assert evaluated_steps(wine) == [100, 200, 300]
    assert rows(wine, "eval")[-1]["accuracy"] > 0.9
    assert {"learning_rate": 0.02, "train_steps": 300, "batch_size": 16}.items() <= hparams(wine).items()
    assert "verbosity" not in hparams(wine)


def test_its_flags_reach_its_own_code_and_are_checked_on_resume(example, wine, run):
    words = [example / "wine.py", f"--model_dir={run}", "--seed=0"]
    cli(*words, "--learning_rate=0", "--train_steps=5")
    assert not {"dense/kernel", "dense/bias"} & set(differing_weights(run, run / "model.ckpt-0"))
    assert "--batch_size: 16 -> 8" in refusal(*words, "--batch_size=8")
    assert "--learning_rate: 0.0 -> 0.01" in cli(*words, "--train_steps=6").stderr
    assert "dense/kernel" in differing_weights(run, run / "model.ckpt-0")
    assert "--learning_rate=0.01" in cli(words[0], "--help").stdout


def test_it_can_be_verified(example):
    assert "bit-identical" in cli("verify", "wine.py", cwd=example).stdout


def test_it_compiles_with_xla(example, wine, run):
    cli(example / "wine.py", f"--model_dir={run}", "--learning_rate=0.02", "--seed=0", "--use_xla", "--train_steps=100")
    assert_close_weights(run, wine / "model.ckpt-100", tolerance=1e-3)


@needs_horovod
def test_it_trains_on_two_ranks(example, wine, run):
    on_ranks(2, example / "wine.py", f"--model_dir={run}", "--learning_rate=0.02", "--seed=0", "--train_steps=100")
    assert_close_weights(run, wine / "model.ckpt-100", tolerance=1e-3)


def test_the_docs_workload_from_scratch_fits_its_line(example, run):
    cli(example / "line.py", f"--model_dir={run}", "--steps=250")
    assert saved_steps(run) == [0, 100, 200, 250]
    assert weights(run)["slope"] == pytest.approx(3, abs=0.1)


def test_the_docs_name_the_whole_public_api():
    page = (ROOT / "docs" / "workloads.md").read_text()
    assert [name for name in estimator_harness.__all__ if not re.search(rf"[`.]{name}\b", page)] == []
    assert (ROOT / "estimator_harness" / "py.typed").exists()


FROM_PYTHON = """
import dataclasses, json
import estimator_harness as harness
exec(open("notebook.py").read())
again = harness.train(wine.build(), model_dir="runs/wine", eval_only=True, quiet=True)
try:
    harness.train("resnet", flagfile="flags/digits.flags", pwlrb=[1, "x"])
except harness.UsageError as error:
    print(json.dumps([dataclasses.asdict(result), dataclasses.asdict(again), str(error)]))
"""


def test_the_same_runs_from_python(example, wine):
    result, again, error = json.loads(command(sys.executable, "-c", FROM_PYTHON, cwd=example).stdout.splitlines()[-1])
    assert result == again
    assert (result["step"], result["checkpoint"]) == (300, "runs/wine/model.ckpt-300")
    assert result["metrics"]["accuracy"] == rows(wine, "eval")[-1]["accuracy"]
    assert differing_weights(example / result["checkpoint"], wine) == []
    assert "--learning_rate=0.02" in history(example / "runs" / "wine")[0]["argv"]
    assert error.startswith("--piecewise_lr_boundary_epochs=1,x: expected")


@pytest.fixture
def script_flags():
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "/runs/old", "", values, short_name="md")
    flags.DEFINE_integer("seed", -1, "", flag_values=values)
    flags.DEFINE_integer("save_checkpoints_secs", 60, "", flag_values=values)
    flags.DEFINE_bool("clean", True, "", values)
    flags.DEFINE_float("lambda", 0.5, "", 0, 1, values)
    flags.DEFINE_enum("optimizer", "adam", ["adam", "sgd"], "", values, case_sensitive=False)
    flags.DEFINE_list("layers", [4, 2], "", values)
    flags.DEFINE_spaceseplist("words", "a b", "", flag_values=values)
    flags.DEFINE_multi_string("binding", ["old"], "", values)
    flags.DEFINE_string("vocab-file", None, "", values)
    flags.register_validator("vocab-file", lambda path: path != "absent", "It must exist.", values)
    return values


def parsed(script_flags, *words):
    flag_set = FlagSet([Run, script_flags, Checkpoints])
    flag_set.publish(settings := flag_set.parse(words))
    return settings


def test_a_script_reads_its_flags_as_absl_would_have_parsed_them(script_flags):
    words = ["--md=x", "--seed=3", "--save_checkpoints_secs=5", "--noclean", "--lambda=1", "--optimizer=SGD"]
    words += ["--layers=1,2", "--words=c d", "--binding=a=[1,2]", "--binding", "b", "--vocab-file=v"]
    script_flags(["", *words])
    expected = script_flags.flag_values_dict()
    settings = parsed(script_flags, *words)
    assert repr(script_flags.flag_values_dict()) == repr(expected)
    assert (settings.binding, settings.seed) == (("a=[1,2]", "b"), 3)


def test_a_script_s_defaults_count_for_common_flags_but_never_delete(script_flags):
    settings = parsed(script_flags)
    assert (settings.model_dir, settings.seed, settings.save_checkpoints_secs) == ("/runs/old", None, 60)
    assert (settings.clean, script_flags.clean) == (False, False)
    assert (script_flags.layers, script_flags.words, script_flags.binding) == ([4, 2], ["a", "b"], ["old"])


@pytest.mark.parametrize(
    ("word", "message"),
    [("--lambda=2", "from 0 to 1"), ("--optimizer=lion", "adam|sgd"), ("--vocab_file=absent", "It must exist")],
)
def test_a_script_s_own_checks_hold(script_flags, word, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        parsed(script_flags, word)


def test_a_flag_that_means_something_else_must_be_renamed(script_flags):
    flags.DEFINE_string("dry_run", "never", "", script_flags)
    with pytest.raises(UsageError, match="--dry_run is declared in"):
        parsed(script_flags)
