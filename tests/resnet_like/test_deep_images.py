"""Images of more than 8 bits keep their contrast, by one recorded range."""

import io

import numpy as np
import pytest
import tensorflow as tf
from opened_data import data_of, images_of
from PIL import Image
from released.archives import unpack
from support.command_line import cli, history
from support.tiny_data import jpeg, write_shard

from estimator_harness import UsageError
from resnet_like.data.pixels import decoding
from resnet_like.data.pixels.geometry import RawPixels
from resnet_like.data.shards.conversion_flags import Conversion
from resnet_like.data.shards.shard_writer import convert
from resnet_like.serving import Receivers


def png(values):
    return tf.io.encode_png(np.atleast_3d(values).astype(np.uint16)).numpy()


def tiff(values):
    Image.fromarray(values).save(buffer := io.BytesIO(), "TIFF")
    return buffer.getvalue()


def with_hot_pixels(values):
    values = values.copy()
    values[0, :3], values[1, 0] = 65535, 0
    return png(values)


def steps(number):
    """Returns an image with every value from 1040 to 1140, in an order that depends on `number`."""
    return np.random.RandomState(number).permutation(np.resize(np.arange(1040, 1141), 1024)).reshape(32, 32)


def levels(number):
    return (steps(number) - 1040) * 2.55


def write(root, encode=png):
    for number, split in enumerate(["train"] * 4 + ["validation"]):
        (root / split / "a").mkdir(parents=True, exist_ok=True)
        (root / split / "a" / f"{number}.png").write_bytes(encode(steps(number)))
    return root


def seen(data, index=0):
    return tf.io.decode_jpeg(images_of(data).encoded(index), channels=3, dct_method="INTEGER_ACCURATE").numpy()


KINDS = {
    "grey": png,
    "rgb": lambda values: png(np.dstack([values] * 3)),
    "rgba": lambda values: png(np.dstack([*[values] * 3, np.full_like(values, 65535)])),
    "grey and alpha": lambda values: png(np.dstack([values, np.full_like(values, 65535)])),
    "ppm": lambda values: b"P6 32 32 65535\n" + np.dstack([values] * 3).astype(">u2").tobytes(),
    "hot pixels": with_hot_pixels,
    "int32": lambda values: tiff(np.int32(values * 1000 - 2_000_000)),
    "float": lambda values: tiff(np.float32(values / 1e5)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_contrast_is_kept(tmp_path, kind):
    assert np.abs(seen(data_of("resnet", write(tmp_path, KINDS[kind]))) - levels(4)[..., None])[2:].max() < 0.6


@pytest.mark.parametrize("workload", ["resnet", "efficientnet"])
def test_the_range_of_training_shards_is_reused_and_eight_bits_are_left_alone(tmp_path, workload):
    write_shard(tmp_path / "train-0", [(png(steps(0)), 1), (jpeg(0), 2)])
    write_shard(tmp_path / "validation-0", [(png(np.minimum(steps(1), 1090)), 1), (jpeg(1), 2)])
    trained = data_of(workload, tmp_path)
    assert (trained.details["pixel_range"], images_of(trained).encoded(1)) == ([1040, 1140], jpeg(1))
    (tmp_path / "train-0").unlink()
    (new := tmp_path / "new.png").write_bytes(png(np.minimum(steps(1), 1090)))
    for flag in ("--eval_only", f"--predict_dir={new}"):
        assert seen(data_of(workload, tmp_path, flag, record=trained)).max() == 128
    new.write_bytes(png(steps(1) + 5000))
    with pytest.raises(UsageError, match="wholly outside --pixel_range=1040,1140"):
        data_of(workload, tmp_path, f"--predict_dir={new}", record=trained)


def test_a_run_that_saw_none_takes_ordinary_ones_and_asks_for_the_range_of_others(folders, tmp_path):
    trained, new = data_of("resnet", folders), tmp_path / "new.png"
    new.write_bytes(png(np.rint(levels(0)) * 257))
    assert (
        seen(data_of("resnet", folders, f"--predict_dir={new}", record=trained))[..., 0] == np.rint(levels(0))
    ).all()
    new.write_bytes(png(steps(0)))
    with pytest.raises(UsageError, match="as in --pixel_range=1040,1140"):
        data_of("resnet", folders, f"--predict_dir={new}", record=trained)
    assert seen(data_of("resnet", folders, f"--predict_dir={new}", "--pixel_range=0,1140", record=trained)).min() == 233


@pytest.mark.parametrize(("inherited", "used"), [((1000, 1200), [1000, 1200]), ((0, 500), [1040, 1140])])
def test_a_warm_start_keeps_its_source_s_range_where_that_suits(tmp_path, inherited, used):
    assert data_of("resnet", write(tmp_path), warm={"pixel_range": inherited}).details["pixel_range"] == used


def test_an_export_scales_as_training_did(tmp_path):
    data, files = data_of("resnet", write(tmp_path)), [png(steps(4)), jpeg(0)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        receiver = Receivers(RawPixels(16, 16), pixel_range=data.facts["pixel_range"]).encoded()
        fed = [*files, images_of(data).encoded(0)]
        raw, _, scaled = session.run(receiver.features, {receiver.receiver_tensors["image_bytes"]: fed})
    assert np.abs(raw - scaled).max() <= 1  # A value that lies halfway between two levels may round to either.
    assert raw.std() > 30


def test_prepared_shards_keep_the_contrast_and_hand_their_range_on(tmp_path):
    convert(Conversion(input_dir=str(write(tmp_path / "in")), output_dir=str(tmp_path / "out")))
    data = data_of("resnet", tmp_path / "out")
    assert data.details["pixel_range"] == [1040, 1140]
    assert np.abs(seen(data)[..., 0] - levels(4)).max() < 4
    with pytest.raises(UsageError, match="were prepared with --pixel_range=1040,1140"):
        data_of("resnet", tmp_path / "out", "--pixel_range=0,4095")


def test_shards_that_were_flattened_say_so(tmp_path, capsys):
    for number, split in enumerate(("train", "validation")):
        example = tf.train.Example()
        features = example.features.feature
        features["image/encoded"].bytes_list.value.append(decoding.to_jpeg(png(steps(0) + 300 * number)))
        features["image/filename"].bytes_list.value.append(b"0.png")
        features["image/class/label"].int64_list.value.append(0)
        with tf.io.TFRecordWriter(str(tmp_path / f"{split}-0")) as writer:
            writer.write(example.SerializeToString())
    data_of("resnet", tmp_path)
    assert "have almost no contrast" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_of_the_release_keeps_its_scaling_with_a_warning(tmp_path):
    assert "lose their contrast" in cli(*unpack("resnet", tmp_path), cwd=tmp_path).stderr
    old, new = history(tmp_path / "run")
    assert (new["data"], new["data_details"]["pixel_range"]) == (old["data"], "full")
    for record in ({}, new["data_details"]):
        assert np.ptp(seen(data_of("resnet", write(tmp_path / "again"), record=record))) == 0
    with pytest.raises(UsageError, match="would change how this run scales"):
        data_of("resnet", tmp_path / "again", "--pixel_range=1040,1140", record={})
