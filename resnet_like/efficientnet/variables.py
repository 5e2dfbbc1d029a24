"""The names of the checkpoint's variables that are not the network's own: averages, optimizer slots and sums."""

from collections.abc import Iterable

AVERAGE = "/average"
EPOCH_SUMS = "epoch_sums"
SLOTS = ("/rms", "/momentum", "/m", "/v")

RAW, EMA = "raw", "ema"
"""The names of the two sets of weights. To choose a set, pass the images to the `model_fn` under that key."""


def is_of_the_network(name: str) -> bool:
    """Returns whether a variable belongs to the network, as opposed to its averages or the optimizer."""
    return "/" in name and not name.endswith((AVERAGE, *SLOTS))


def has_averages(names: Iterable[str]) -> bool:
    return any(name.endswith(AVERAGE) for name in names)
