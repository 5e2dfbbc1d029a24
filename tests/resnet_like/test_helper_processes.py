"""Shards that are indexed in helper processes give what they give in this one."""

import os
import shutil

import numpy as np
import pytest

from estimator_harness import UsageError
from resnet_like.data.shards import helper_processes, records, shard_reader


@pytest.fixture
def paths(shards, tmp_path, monkeypatch):
    monkeypatch.setattr(shard_reader, "_BYTES_WORTH_HELPERS", 0)
    folder = shutil.copytree(shards, tmp_path / os.fsdecode(b"caf\xe9 shards"))
    return sorted(path for path in folder.iterdir() if path.name.startswith(("train", "validation")))


def test_the_helpers_do_the_work_and_then_end(paths, monkeypatch):
    expected = np.concatenate([records.index_shard(path).table for path in paths])
    started, start = [], helper_processes.subprocess.Popen
    monkeypatch.setattr(helper_processes, "index_shard", None)
    monkeypatch.setattr(
        "subprocess.Popen", lambda *words, **named: started.append(start(*words, **named)) or started[-1]
    )
    found = shard_reader.read_index(paths)
    np.testing.assert_array_equal(np.stack(found, 1), expected[:, [records.LABEL, records.PICTURE]])
    assert started
    assert None not in [helper.returncode for helper in started]


def test_a_damaged_shard_is_named_with_its_record(paths):
    paths[1].write_bytes(paths[1].read_bytes()[:-1])
    with pytest.raises(UsageError, match=rf"{paths[1].name}, record \d+, cannot be read: the file is cut short"):
        shard_reader.read_index(paths)


def test_a_helper_that_dies_costs_only_time(paths, monkeypatch):
    monkeypatch.setattr(helper_processes, "_START", "raise SystemExit")
    assert len(shard_reader.read_index(paths).labels) == 42
