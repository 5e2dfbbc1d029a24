"""AutoAugment and RandAugment, which choose the operations for an image. Pixels are floats from 0 to 255."""

import csv
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_harness import read_text
from resnet_like.augment.operations import OPERATIONS, Operations, as_bytes
from resnet_like.keys import Keys

_NOTHING = len(OPERATIONS)

Step = tuple[str, float, float]
"""One step of a sub-policy: the operation's name, its probability and its level."""


def sub_policies(policy: str) -> list[tuple[Step, ...]]:
    """Returns the sub-policies of the named AutoAugment policy, from `policies.csv`."""
    table = read_text(Path(__file__).with_name("policies.csv")).splitlines()
    rows = (row for row in csv.reader(table) if row[0] == policy)
    return [tuple((row[at], float(row[at + 1]), float(row[at + 2])) for at in (1, 4)) for row in rows]


def auto_augment(image: tf.Tensor, keys: Keys, *, policy: str, operations: Operations) -> tf.Tensor:
    """Draws one sub-policy, and applies each of its two operations with that operation's probability."""
    rows = [[(OPERATIONS.index(name), *rest) for name, *rest in row] for row in sub_policies(policy)]
    chosen = tf.gather(tf.constant(rows, tf.float32), keys.below(len(rows)))
    pixels = as_bytes(image)
    for number, chance, level in map(tf.unstack, tf.unstack(chosen)):
        applied = tf.where(keys.uniform() < chance, tf.cast(number, tf.int32), _NOTHING)
        pixels = operations.apply(pixels, applied, level, keys)
    return tf.cast(pixels, tf.float32)


def rand_augment(image: tf.Tensor, keys: Keys, *, layers: int, level: Any, operations: Operations) -> tf.Tensor:
    """Applies `layers` operations at the given level. Each is drawn uniformly, and may be the identity."""
    pixels = as_bytes(image)
    for _ in range(layers):
        pixels = operations.apply(pixels, keys.below(_NOTHING + 1), level, keys)
    return tf.cast(pixels, tf.float32)
