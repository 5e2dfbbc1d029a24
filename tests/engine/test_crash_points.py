"""Kills a launch before each file operation of a save, of an evaluation's copies and of pruning."""

import itertools
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.command_line import contents

from estimator_harness import Goal
from estimator_harness.run_folder import checkpoint_copies, checkpoints, history, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.run_folder.history import Launch
from estimator_harness.run_folder.history_events import End, Start
from estimator_harness.run_folder.storage import files, json_lines

SUFFIXES = (".data-00000-of-00001", ".index")


class Killed(BaseException):
    pass


def launch(folder):
    """Makes the recorder's writes in their order, on files that stand in for checkpoints."""
    folder.mkdir(exist_ok=True)
    for place in (folder, folder / "best"):
        checkpoints.remove_leftovers(place)
    checkpoints.update_state(folder, keep=2)
    newest = checkpoints.newest(folder)
    for step in range(newest.step if newest else 1, 5):
        checkpoint = Checkpoint(folder, step)
        if checkpoint != newest:
            for suffix in SUFFIXES:
                files.unfinished(folder / f"{checkpoint.name}{suffix}").write_text(f"{step}{suffix}")
            checkpoint.commit([checkpoint.name + suffix for suffix in SUFFIXES])
            checkpoints.update_state(folder, keep=2)
        if not metrics.evaluation_at(folder, step):
            checkpoint_copies.keep_if_best(checkpoint, step % 4, Goal("score"), size=2)
            metrics.append(folder, {"step": step, "split": "eval"})


def test_no_kill_leaves_half_a_checkpoint_or_another_outcome(tmp_path, monkeypatch):
    launch(tmp_path / "unbroken")
    for kill_at in itertools.count():
        folder, calls = tmp_path / str(kill_at), itertools.count()

        def dying(operation, calls=calls, kill_at=kill_at):
            def call(*arguments, **options):
                if next(calls) == kill_at:
                    raise Killed
                return operation(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda descriptor: None)
            for name in ("replace", "unlink", "open"):
                patch.setattr(Path, name, dying(getattr(Path, name)))
            try:
                launch(folder)
                break
            except Killed:
                pass
            for place in (folder, folder / "best"):
                assert not checkpoints.without_index(place)
                assert all(len(found.files()) == 2 for found in checkpoints.in_folder(place))
            launch(folder)
        assert contents(folder) == contents(tmp_path / "unbroken")
    assert kill_at > 80


def test_a_checkpoint_is_flushed_before_it_gets_its_name_and_the_folder_after(tmp_path, monkeypatch):
    happened, replace = [], Path.replace
    monkeypatch.setattr(os, "fsync", lambda number: happened.append(Path(f"/proc/self/fd/{number}").resolve().name))
    monkeypatch.setattr(Path, "replace", lambda old, new: happened.append(f"> {replace(old, new).name}"))
    data, index = names = [f"model.ckpt-1{suffix}" for suffix in SUFFIXES]
    for name in names:
        files.unfinished(tmp_path / name).touch()
    Checkpoint(tmp_path, 1).commit(names[::-1])
    assert happened == [step for name in (data, index) for step in (f".unfinished-{name}", f"> {name}", tmp_path.name)]


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(1, 50), st.integers(0, 9))
def test_lines_are_read_backwards_whatever_the_block_size(tmp_path_factory, lengths, block, torn):
    path = tmp_path_factory.getbasetemp() / "lines"
    lines = [b'{"text": "%s"}\n' % (b"x" * length) for length in lengths]
    path.write_bytes(b"".join(lines) + b'{"text": "'[:torn])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "_BLOCK", block)
        found = list(json_lines.backwards(path, {"text": str}))[::-1]
    assert [len(line.content["text"]) for line in found] == lengths
    assert [line.offset for line in found] == list(itertools.accumulate(map(len, lines), initial=0))[:-1]


def test_rows_of_unsaved_steps_go_and_a_later_evaluation_of_the_checkpoint_stays(tmp_path):
    for step, split in ((1, "train"), (2, "train"), (3, "train"), (2, "eval")):
        metrics.append(tmp_path, {"step": step, "split": split})
    assert metrics.evaluation_at(tmp_path, 2)
    assert metrics.drop_rows_after(tmp_path, 2)
    assert [tuple(row.values()) for row in metrics.read(tmp_path)] == [(1, "train"), (2, "train"), (2, "eval")]


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=8))
def test_each_step_is_credited_to_the_launch_that_made_it_last(moves):
    launches, producers = [], []
    for number, (back, forward) in enumerate(moves, start=1):
        first = max(0, len(producers) - back)
        producers[first:] = [number] * forward
        start = Start(launch=number, mode="train", first_step=first, resumed=number > 1, flags={})
        launches.append(Launch(start, End(last_step=len(producers))))
    step_ranges = history.step_ranges(launches, len(producers))
    assert [launch.number for launch, first, last in step_ranges for _ in range(first, last)] == producers
    assert [history.launch_that_saved(launches, step + 1).number for step in range(len(producers))] == producers
