"""Whether a launch continues or starts afresh, and what it may change if it continues."""

import copy
import pickle

import pytest
from planned import launched, planned

from estimator_harness import Data, Params, Settings, UsageError
from estimator_harness.run_folder import history
from estimator_harness.run_folder.history_events import Exported

OPEN = {"resume_flag": "resume"}


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("", None),
        ("--epochs=9", None),
        ("--fold=1 --allow_changes=fold", None),
        ("--fold=1", "--fold: 0 -> 1"),
        ("--batch_size=4", "--batch_size: 2 -> 4"),
        ("--depth=2", "params.model.en-coder.depth: 1 -> 2"),
        ("--noresume", ""),
    ],
)
def test_an_unfinished_run_is_continued_unless_it_is_another(run, words, reason):
    launched(run, "--rate=0.5", saves=10, ended=None, **OPEN)
    plan = planned(run, *words.split(), **OPEN)
    asked = plan.opened_data.settings
    seen = (plan.first_step, asked.resume, asked.rate, asked.has_record, asked.trained_on)
    assert seen == ((10, True, 0.5, True, {"scale": 255}) if reason is None else (0, False, 0.1, False, {}))
    assert plan.starts_over == (reason is not None)
    assert (reason or "") in plan.old_run.reason_to_start_afresh


@pytest.mark.parametrize("workload_refuses", [False, True])
def test_other_data_is_refused_with_the_way_to_start_afresh(run, workload_refuses):
    def data(settings):
        if workload_refuses and settings.has_record:
            raise UsageError("These are not the old run's cases.")
        return Data(train=lambda: None, batch_size=1, fingerprints={"train": settings.corpus})

    launched(run, saves=10, data=data, **OPEN)
    with pytest.raises(UsageError, match=r"(?s)(has other content|old run's cases).*--noresume"):
        planned(run, "--corpus=books", data=data, **OPEN)
    assert planned(run, "--corpus=books", "--noresume", data=data, **OPEN).starts_over


def test_with_the_flag_given_a_fixed_change_is_refused(run):
    launched(run, saves=10, **OPEN)
    with pytest.raises(UsageError, match="start afresh with --noresume"):
        planned(run, "--resume", "--fold=1", **OPEN)


def test_a_run_has_finished_only_once_nothing_is_owed(run):
    def starts_over():
        return planned(run, **OPEN).starts_over

    launched(run, "--export_dir=out", saves=40, ended=None, **OPEN)
    assert not starts_over()
    launched(run, "--epochs=1", ended="finished", **OPEN)
    assert not starts_over()
    launched(run, "--export_dir=out", ended="finished", **OPEN)
    assert not starts_over()
    history.append(run, 3, Exported())
    assert starts_over()
    assert planned(run, "--resume", "--epochs=9", **OPEN).first_step == 40


@pytest.mark.parametrize("name", ["model", "params.model", "model.en-coder", "params.model.en-coder.depth"])
def test_a_fixed_dictionary_protects_its_entries_until_they_are_named(run, name):
    launched(run, saves=10)
    with pytest.raises(UsageError, match=r"params\.model\.en-coder\.depth: 1 -> 2"):
        planned(run, "--depth=2", "--allow_changes=model.decoder")
    assert planned(run, "--depth=2", f"--allow_changes={name}").first_step == 10


@pytest.mark.parametrize("kind", [Settings, Params])
def test_a_flag_outranks_the_method_of_its_name(kind):
    values = dict(zip(("values", "items", "keys", "get", "copy", "update", "pop"), range(7), strict=True))
    first = kind(values)
    for each in (first, copy.copy(first), copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        assert {name: getattr(each, name) for name in values} == {**each} == dict(each) == values


def test_settings_are_frozen_and_keep_their_own_names():
    with pytest.raises(TypeError):
        Settings({"rate": 1})["rate"] = 2
    with pytest.raises(UsageError, match=r"--trained_on cannot be a flag.*Rename"):
        Settings({"trained_on": "imagenet"})
