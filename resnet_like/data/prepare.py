"""The `prepare images` command, which converts image folders to TFRecord shards."""

from estimator_harness import Command, Settings
from resnet_like.data.shards.conversion_flags import Conversion


def build() -> Command:
    return Command(summary="Turn image folders into TFRecord shards.", flags=(Conversion,), run=_run)


def _run(settings: Settings) -> None:
    from resnet_like.data.shards.shard_writer import convert

    convert(Conversion.of(settings))
