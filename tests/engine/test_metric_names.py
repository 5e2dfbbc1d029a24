"""A metric never replaces a row's built-in values, such as its step, and no metric is lost."""

import shutil

import pytest
from support.command_line import SUPPORT, cli, events, rows, saved_steps

WORKLOAD = SUPPORT / "workloads" / "clashing_names.py"


@pytest.fixture(scope="module")
def clashing(tmp_path_factory):
    run = tmp_path_factory.mktemp("clashing") / "run"
    cli(WORKLOAD, f"--model_dir={run}", "--num_best_ckpt_to_keep=1")
    return run


def test_a_metric_with_the_name_of_a_row_s_key_gets_a_prefix_and_can_be_the_goal(clashing):
    metrics = dict.fromkeys(["metric/step", "metric/split", "metric/loss", "examples_per_second"], -12)
    assert rows(clashing, "eval")[-1] == {"step": 2, "split": "eval", "loss": 1, **metrics}
    assert saved_steps(clashing / "best") == [1]


def test_a_training_summary_with_the_name_of_a_row_s_key_gets_a_prefix(clashing):
    row = rows(clashing, "train")[-1]
    assert row.pop("examples_per_second") > 0
    summaries = {f"metric/{name}": -7 for name in ("step", "split", "loss", "examples_per_second")}
    assert row == {"step": 2, "split": "train", "loss": 1, **summaries}


def test_metrics_that_are_summaries_or_text_reach_tensorboard(clashing):
    values = {value.tag: value for value in events(clashing / "eval")[-1].summary.value}
    assert values["spread/0"].histo.num == 2
    assert values["sample/0"].tensor.string_val == [b"some text"]


def test_an_evaluation_under_edited_code_is_not_recorded_in_the_run(clashing, run, tmp_path):
    shutil.copytree(clashing, run)
    (run / "metrics.jsonl").write_text("")
    edited = tmp_path / WORKLOAD.name
    edited.write_text(WORKLOAD.read_text().replace("- 10", "- 20"))
    assert "is not recorded" in cli(edited, f"--model_dir={run}", "--eval_only").stderr
    assert rows(run, "eval") == []
