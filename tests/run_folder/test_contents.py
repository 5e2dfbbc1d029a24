"""One entry in `contents.KINDS` makes a file known to `--clean`, to the move to `previous/` and to the clearing."""

import re

import pytest

from estimator_harness.run_folder import clean, contents, previous
from estimator_harness.run_folder.contents import FileKind, Root
from estimator_harness.run_folder.storage import files

OURS = {"notes.json", "plots/1.png", "metrics.jsonl", "checkpoint", "damaged/launch-2/model.ckpt-3.index"}
USERS = {"notes.txt", "plots/mine.png"}
LEFTOVER = f"plots/{files.UNFINISHED}2.png"


def names_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def model_dir(tmp_path, monkeypatch):
    added = FileKind(Root.MODEL_DIR, "notes.json"), FileKind(Root.CHECKPOINT_DIR, re.compile(r"\d+\.png"), "plots")
    monkeypatch.setattr(contents, "KINDS", (*added, *contents.KINDS))
    for name in OURS | USERS:
        files.write(tmp_path / "run" / name, "")
    return tmp_path / "run"


def test_clean_deletes_the_listed_files_and_the_folders_that_become_empty(model_dir):
    clean.delete_run(model_dir, model_dir, [])
    assert names_in(model_dir) == USERS
    assert not (model_dir / "damaged").exists()


def test_a_fresh_start_moves_the_listed_files(model_dir):
    (moved,) = previous.set_aside(model_dir, model_dir, [])
    assert names_in(moved) == OURS


def test_leftovers_are_cleared_from_a_listed_subfolder(model_dir):
    (model_dir / LEFTOVER).touch()
    contents.remove_leftovers(model_dir, model_dir)
    assert names_in(model_dir) == OURS | USERS


def test_a_linked_subfolder_is_left_alone(model_dir, tmp_path):
    files.write(tmp_path / "other" / "model.ckpt-1.index", "")
    (tmp_path / "other" / f"{files.UNFINISHED}checkpoint").touch()
    (model_dir / "best").symlink_to(tmp_path / "other")
    contents.remove_leftovers(model_dir, model_dir)
    clean.delete_run(model_dir, model_dir, [])
    assert len(names_in(tmp_path / "other")) == 2
