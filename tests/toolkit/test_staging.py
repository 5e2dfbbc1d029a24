"""Files that are written under temporary names and committed together."""

import pytest

from estimator_harness import CacheClaim, as_path, children
from estimator_harness.toolkit.staging import staged_files


def names_in(folder):
    return [path.name for path in children(folder) if path.is_file()]


@pytest.fixture(params=["local", "ram"])
def folder(request, tmp_path):
    return tmp_path / "new" if request.param == "local" else as_path(f"ram://{tmp_path.name}/new")


def test_files_appear_only_when_the_block_ends(folder):
    with staged_files() as stage:
        for name in "ab":
            stage(folder / name).write_bytes(name.encode())
        assert [name[0] for name in names_in(folder)] == [".", "."]
    assert {path.name: path.read_bytes() for path in children(folder)} == {"a": b"a", "b": b"b"}


def test_an_error_keeps_the_old_files_and_leaves_no_others(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), staged_files() as stage:
        stage(tmp_path / "a").write_bytes(b"new")
        stage(tmp_path / "never written")
        raise KeyboardInterrupt
    assert (names_in(tmp_path), (tmp_path / "a").read_bytes()) == (["a"], b"old")


def test_the_last_of_two_concurrent_writers_wins(tmp_path):
    with staged_files() as first, staged_files() as second:
        first(tmp_path / "a").write_bytes(b"first")
        second(tmp_path / "a").write_bytes(b"second")
    assert (names_in(tmp_path), (tmp_path / "a").read_bytes()) == (["a"], b"first")


def test_a_sole_writer_overwrites_what_a_killed_one_left(tmp_path):
    (tmp_path / ".unfinished-a").write_bytes(b"half")
    with staged_files(sole_writer=True) as stage:
        stage(tmp_path / "a").write_bytes(b"whole")
    assert names_in(tmp_path) == ["a"]


@pytest.mark.parametrize("sole_writer", [False, True])
def test_trimming_spares_a_claimed_temporary_file_and_deletes_an_abandoned_one(tmp_path, sole_writer):
    path = tmp_path / "recipe" / "a.npy"
    claim = CacheClaim(tmp_path, [path])
    with staged_files(sole_writer=sole_writer) as stage:
        stage(path).write_bytes(b"claimed")
        for name in (".unfinished-b.npy", ".unfinished-b.npy.123", ".unfinished-notes.txt"):
            path.with_name(name).write_bytes(b"abandoned")
        claim.trim("*/?.npy", 0)
    assert names_in(path.parent) == [".unfinished-notes.txt", "a.npy"]
