"""The names in a checkpoint, besides those of the network's own variables."""

from collections.abc import Iterable

AVERAGE = "/average"
EPOCH_SUMS = "epoch_sums"
SLOTS = ("/rms", "/momentum", "/m", "/v")

RAW, EMA = "raw", "ema"
"""The two sets of weights. To choose one, give the `model_fn` its images under that key."""


def is_of_the_network(name: str) -> bool:
    return "/" in name and not name.endswith((AVERAGE, *SLOTS))


def has_averages(names: Iterable[str]) -> bool:
    return any(name.endswith(AVERAGE) for name in names)
