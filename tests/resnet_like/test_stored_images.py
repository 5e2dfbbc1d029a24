"""Tests compressed shards, and the detection of validation images that are also training images."""

import gzip
import shutil
import tracemalloc
import zlib
from types import SimpleNamespace

import pytest
from opened_data import data_of, images_of
from PIL import Image
from support.command_line import contents
from support.tiny_data import jpeg, write_shard

from estimator_harness import UsageError
from resnet_like.data import built_in
from resnet_like.data.shards.conversion_flags import Conversion
from resnet_like.data.shards.shard_writer import convert

PACKINGS = {
    "gzip": gzip.compress,
    "zlib": zlib.compress,
    "two streams": lambda content: gzip.compress(content[:999]) + gzip.compress(content[999:]),
}


@pytest.fixture
def own_shards(shards, tmp_path):
    return shutil.copytree(shards, tmp_path / "shards")


@pytest.mark.parametrize("packing", PACKINGS)
def test_compressed_shards_are_the_same_data_in_any_order(own_shards, packing):
    plain = data_of("resnet", own_shards)
    for path in own_shards.iterdir():
        path.write_bytes(PACKINGS[packing](path.read_bytes()))
    before = contents(own_shards)
    packed = data_of("resnet", own_shards)
    assert (packed.fingerprints, contents(own_shards)) == (plain.fingerprints, before)
    order = [31, 0, 20, 19, 7]
    assert list(map(images_of(packed, "train").encoded, order)) == list(map(jpeg, order))


def test_a_file_that_expands_without_end_is_refused_in_little_memory(own_shards):
    (own_shards / "train-00000-of-00002").write_bytes(gzip.compress(bytes(10**7)) * 1000)
    tracemalloc.start()
    with pytest.raises(UsageError, match="train-00000-of-00002 unpacks to over 100 times its size"):
        data_of("resnet", own_shards)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_shards_are_not_unpacked_without_room_or_read_twice(own_shards, monkeypatch):
    path = own_shards / "train-00000-of-00002"
    path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
    with pytest.raises(UsageError, match="would both be read"):
        data_of("resnet", own_shards)
    path.unlink()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(UsageError, match="Point XDG_CACHE_HOME at a disk with room"):
        data_of("resnet", own_shards)


@pytest.mark.parametrize("workload", ["resnet", "efficientnet"])
def test_overlap_is_counted_and_refused_above_five_percent(tmp_path, workload, capsys):
    write_shard(tmp_path / "train-0", [(jpeg(i), 1, [1.0]) for i in range(4)])
    write_shard(tmp_path / "validation-0", [(jpeg(i), 1) for i in range(3, 23)])
    few = data_of(workload, tmp_path)
    assert (few.details["validation_overlap"], "1 of the 20 validation" in capsys.readouterr().err) == (1, True)

    write_shard(tmp_path / "validation-0", [(jpeg(i), 1) for i in range(2, 22)])
    for flags, record in (([], None), (["--eval_only"], few)):
        with pytest.raises(UsageError, match=r"2 of the 20 .*--allow_validation_overlap"):
            data_of(workload, tmp_path, *flags, record=record)
    allowed = data_of(workload, tmp_path, "--allow_validation_overlap")
    for flags, record in (([], {}), (["--eval_only"], {}), (["--eval_only"], allowed)):
        capsys.readouterr()
        assert data_of(workload, tmp_path, *flags, record=record).details["validation_overlap"] == 2
        assert "Warning: 2 of the 20" in capsys.readouterr().err


def test_a_copy_is_found_whatever_its_name_metadata_or_lossless_format(folders, tmp_path):
    (folders / "validation/bee/noted.jpg").write_bytes(jpeg(0)[:2] + b"\xff\xfe\x00\x04hi" + jpeg(0)[2:])
    for name in ("train/ant/x.png", "validation/cat/y.bmp"):
        Image.new("RGB", (9, 9), "teal").save(folders / name)
    with pytest.raises(UsageError, match="2 of the 12 validation images"):
        convert(Conversion(input_dir=str(folders), output_dir=str(tmp_path / "out")))
    assert not (tmp_path / "out").exists()


def test_the_built_in_digits_have_no_overlap():
    assert not set(built_in.digits("train").digests) & set(built_in.digits("validation").digests)
