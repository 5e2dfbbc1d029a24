"""`verify`, and the crash test in short."""

import json
import sys

import pytest
from support.command_line import (
    FOUR_EPOCHS,
    ROOT,
    SUPPORT,
    TESTS,
    cli,
    command,
    contents,
    history,
    refusal,
    tiny_resnet,
)

UNREPEATABLE = SUPPORT / "workloads" / "unrepeatable.py"


@pytest.mark.slow
def test_resnet_with_shuffling_and_augmentation_passes_and_its_folder_is_left_alone(trained, shards):
    before = contents(trained)
    words = [word for word in tiny_resnet(shards, trained) if not word.startswith("--seed")]
    done = cli("verify", *words, "--clean", "--verify_steps", "6")
    assert "bit-identical: after a SIGKILL in step 4 and a resume from step 3, all" in done.stdout
    assert contents(trained) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "finding", "cause"),
    [
        ("clock", "At step 4, 3 of 6 tensors differ; first slope,", "a kernel or Python function that does not repeat"),
        ("late_clock", "These 8 steps agree, but a longer run need not", "(Timestamp) reads the clock"),
        ("shuffle", "At step 4, 3 of 6 tensors differ; first slope,", "input that does not repeat"),
    ],
)
def test_a_fault_fails_with_the_tensor_and_the_cause(fault, finding, cause, tmp_path):
    done = cli("verify", UNREPEATABLE, f"--fault={fault}", f"--out={tmp_path / 'out'}", status=1)
    assert not list(tmp_path.iterdir())
    assert finding in done.stderr
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("form", ["shuffled", "get_next", "generator"])
def test_dropout_and_an_unseeded_input_fn_pass(form):
    assert "bit-identical" in cli("verify", SUPPORT / "workloads" / "ordinary.py", f"--input={form}").stdout


def test_a_usage_error_of_a_launch_stays_one():
    assert "has no train data" in refusal("verify", "resnet", f"--data_dir={TESTS}")


@pytest.mark.parametrize(("fault", "op"), [("clock", "Timestamp"), ("python_in_load", "PyFunc")])
def test_a_resume_with_a_stateful_op_does_not_claim_to_be_exact(run, fault, op):
    for steps in (2, 4):
        cli(UNREPEATABLE, f"--model_dir={run}", f"--fault={fault}", f"--steps={steps}")
    assert history(run)[1]["guarantee"] == "same data"
    assert f"({op})" in history(run)[1]["guarantee_reason"]


@pytest.mark.slow
def test_kills_at_random_moments_change_nothing(shards):
    words = [word for word in tiny_resnet(shards, "") if not word.startswith("--model_dir")]
    crash_test = [sys.executable, ROOT / "benchmarks" / "crash_test.py", "--kills=4", "--least_per_phase=0"]
    report = json.loads(command(*crash_test, "--", *words, *FOUR_EPOCHS).stdout)
    assert sum(report["kills"].values()) == 4
    assert len([phase for phase, count in report["kills"].items() if count]) >= 2
    assert report["finished_runs"] == report["equal_to_unbroken"] >= 1
