"""Measures the speed of the input pipeline without a network."""

import sys
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.figures import Figure
from benchmarks.running import Program, Running

_SIDE, _BATCH = 224, 64


def against_tf_data(bench: Bench) -> Iterator[Figure]:
    shards = bench.new_folder()
    folders = (f"--input_dir={bench.photos}", f"--output_dir={shards}", "--images_per_shard=128")
    with Running(Program([sys.executable, "-m", "estimator_harness", "prepare", "images", *folders])) as run:
        run.finish()
    flags = (f"--preprocessing_type=imagenet_{_SIDE}", f"--batch_size={_BATCH}")
    ours = bench.harness("resnet50", *flags, probe="input_only", data=shards)
    theirs = Program([sys.executable, "-m", "benchmarks.baselines.plain_input", shards, str(_SIDE), str(_BATCH)])
    rates = bench.rates(ours, theirs, _BATCH, steps=30)
    yield Figure(f"Input of {_SIDE}² from shards, against `tf.data`", "ex/s", *rates, 1.0)
