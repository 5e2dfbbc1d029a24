"""Planning opens the data once for each distinct set of settings, and does not load TensorFlow."""

import dataclasses
import subprocess
import sys

import pytest
from planned import WORKLOAD, launched, planned

from estimator_harness.planning.cache import PlanningCache


class CountedData:
    """Stands in for a workload's `data`, and keeps the settings of each call."""

    def __init__(self):
        self.calls = []

    def __call__(self, settings):
        self.calls.append(settings)
        return WORKLOAD.data(settings)


@pytest.fixture
def data():
    return CountedData()


def test_a_new_run_and_a_resume_each_open_the_data_once(run, data):
    launched(run, saves=10, data=data)
    assert len(data.calls) == 1
    assert planned(run, "--epochs=9", data=data).first_step == 10
    assert len(data.calls) == 2


@pytest.mark.parametrize(
    ("first", "words", "calls"),
    [
        pytest.param("--rate=0.5", "", 1, id="resume"),
        pytest.param("--rate=0.5", "--eval_only", 1, id="evaluation"),
        pytest.param("--steps=30", "--epochs=9", 2, id="with and without a kept flag that overrules"),
    ],
)
def test_skipping_a_damaged_checkpoint_does_not_reopen_the_data(run, data, first, words, calls):
    launched(run, first, saves=20)
    (run / "model.ckpt-10.index").touch()
    options = {"data": data, "cache": PlanningCache()}
    newest = planned(run, *words.split(), **options)
    assert (newest.first_step, len(data.calls)) == (20, calls)
    older = planned(run, *words.split(), damaged=[20], **options)
    assert (older.first_step, len(data.calls)) == (10, calls)
    assert older.data is newest.data


def test_the_data_is_reopened_if_the_older_checkpoint_has_other_flags(run, data):
    launched(run, "--rate=0.5", saves=10)
    launched(run, "--rate=0.7", saves=20)
    options = {"data": data, "cache": PlanningCache()}
    planned(run, "--eval_only", **options)
    planned(run, "--eval_only", damaged=[20], **options)
    assert [settings.rate for settings in data.calls] == [0.7, 0.5]


def test_the_data_is_reopened_if_the_older_checkpoint_has_other_details(run, data):
    launched(run, saves=10)
    launched(run, saves=20, data=lambda settings: dataclasses.replace(WORKLOAD.data(settings), details={"scale": 1}))
    options = {"data": data, "cache": PlanningCache()}
    planned(run, **options)
    planned(run, damaged=[20], **options)
    assert [settings.trained_on for settings in data.calls] == [{"scale": 1}, {"scale": 255}]


def test_checkpoints_without_a_record_share_one_drawn_seed_and_infer_flags_from_their_shapes(run, data):
    run.mkdir(exist_ok=True)
    for step in (10, 20):
        (run / f"model.ckpt-{step}.index").touch()
    options = {"data": data, "cache": PlanningCache()}
    options["flags_of_checkpoint"] = lambda shapes: {"words": shapes["embedding"][0]}
    assert planned(run, **options).settings.seed == planned(run, damaged=[20], **options).settings.seed
    assert [settings.words for settings in data.calls] == [30]


_PLANNING_SCRIPT = """
import importlib, pkgutil, sys

from estimator_harness import Data, Schedule, Workload, planning
from estimator_harness.planning.cache import PlanningCache
from estimator_harness.planning.invocation import Invocation
from estimator_harness.planning.planner import make_plan

for module in pkgutil.walk_packages(planning.__path__, "estimator_harness.planning."):
    importlib.import_module(module.name)

workload = Workload(
    name="planned",
    model_fn=lambda: None,
    data=lambda settings: Data(train=lambda: None, validation=lambda: None, batch_size=2),
    schedule=lambda settings, data: Schedule(40),
    flags_of_checkpoint=lambda shapes: {},
)
for line in sys.argv[1:]:
    flag_set, words = workload.flag_set(), line.split("|")
    invocation = Invocation(workload=workload, flag_set=flag_set, argv=words, given=flag_set.read(words))
    plan = make_plan(invocation, {}, read_shapes=lambda prefix: {}, cache=PlanningCache())
    print(plan.mode.name, plan.first_step)
print([name for name in ("tensorflow", "estimator_harness.engine") if name in sys.modules])
"""


def test_planning_imports_neither_tensorflow_nor_the_engine(run, tmp_path):
    launched(run, saves=10, data=lambda settings: dataclasses.replace(WORKLOAD.data(settings), params={}))
    (foreign := tmp_path / "foreign").mkdir()
    (foreign / "model.ckpt-5.index").touch()
    launches = [
        f"--model_dir={tmp_path / 'new'}",
        f"--model_dir={run}",
        f"--model_dir={run}|--eval_only",
        f"--model_dir={foreign}",
        "--benchmark",
    ]
    done = subprocess.run([sys.executable, "-c", _PLANNING_SCRIPT, *launches], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["TRAIN 0", "TRAIN 10", "EVALUATE 10", "TRAIN 5", "BENCHMARK 0", "[]"], (
        done.stderr
    )
