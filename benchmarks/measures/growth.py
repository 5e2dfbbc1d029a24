"""Measures memory and start-up with ten times the images. The network is the smallest, so that growth stands out."""

import io
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.running import Running

_RECORDS_PER_SHARD = 1250
_IMAGENET_SHARDS = 1024


def with_ten_times_the_images(bench: Bench) -> Iterator[Figure]:
    most = 40 if bench.is_quick else _IMAGENET_SHARDS
    sets = [_tiny_records(bench.new_folder(), shards) for shards in (most, most // 10)]
    # Each item holds the large set's figures and then the small set's. The first launch builds the index.
    launches = [[_launch(bench, data) for data in sets] for _ in range(1 + 2 * bench.launches)]
    seconds, peaks = ([[pair[side][part] for pair in launches] for side in (0, 1)] for part in (0, 1))
    sizes = f"{most * _RECORDS_PER_SHARD:,} images against a tenth"
    yield Figure(f"Peak memory while indexing, {sizes}", "MB", peaks[0][:1], peaks[1][:1], at_most=1.2)
    yield Figure("The same, once indexed", "MB", peaks[0][1:], peaks[1][1:], at_most=1.2)
    yield Figure(f"First step while indexing, {sizes}", "s", seconds[0][:1], seconds[1][:1])
    yield Figure("The same, once indexed", "s", seconds[0][1:], seconds[1][1:], at_most=1.2)


def _launch(bench: Bench, data: Path) -> tuple[float, float]:
    """Returns the seconds to the first step, and the peak megabytes after twenty steps."""
    flags = ["--resnet_size=8", "--batch_size=32", "--allow_validation_overlap"]  # All shards are copies of one.
    with Running(bench.harness("resnet20", *flags, data=data)) as run:
        return run.take("step", 20)[0].time - run.began, run.peak_bytes() / 1e6


def _tiny_records(folder: Path, shards: int) -> Path:
    import tensorflow as tf

    folder.mkdir(parents=True)
    with tf.io.TFRecordWriter(str(validation := folder / "validation-0")) as writer:
        for number in range(_RECORDS_PER_SHARD):
            example, image = tf.train.Example(), io.BytesIO()
            Image.new("RGB", (8, 8), (number % 256, number // 256, 0)).save(image, "JPEG", optimize=True)
            example.features.feature["image/encoded"].bytes_list.value.append(image.getvalue())
            example.features.feature["image/class/label"].int64_list.value.append(number % 10)
            writer.write(example.SerializeToString())
    for number in range(shards):
        (folder / f"train-{number:05}").write_bytes(validation.read_bytes())
    return folder
