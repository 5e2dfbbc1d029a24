"""Finds the checkpoints that cannot be restored."""

from typing import Any

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import checkpoints
from estimator_harness.run_folder.checkpoints import Checkpoint

_READ_FAILURES = (tf.errors.OpError, ValueError, IndexError, RuntimeError, MemoryError)


def open_checkpoint(prefix: AnyPath) -> Any:
    """`tf.train.load_checkpoint` takes a prefix for a folder on some file systems."""
    return tf.compat.v1.train.NewCheckpointReader(str(prefix))


def variable_shapes(prefix: AnyPath) -> dict[str, list[int]]:
    """Empty if the index is damaged."""
    try:
        return dict(open_checkpoint(prefix).get_variable_to_shape_map())
    except _READ_FAILURES:
        return {}


def find_damaged(folder: AnyPath) -> dict[Checkpoint, str]:
    """Those newer than the newest good one, each with the reason."""
    reasons = dict.fromkeys(checkpoints.without_index(folder), "its index is missing")
    damaged = {}
    for checkpoint in sorted([*checkpoints.in_folder(folder), *reasons], key=lambda found: -found.step):
        if not (reason := reasons.get(checkpoint) or damage_of(checkpoint.prefix)):
            break
        damaged[checkpoint] = reason
    return damaged


def damage_of(prefix: AnyPath) -> str | None:
    """Reads every tensor, which verifies its checksum."""
    if not (first_try := _failure(prefix)):
        return None
    # A file that we may not read, or a network that is down, is no reason to give up a checkpoint.
    for path in prefix.parent.glob("*"):
        if path.name.startswith(f"{prefix.name}.") and path.is_file():
            try:
                with path.open("rb") as file:
                    while file.read(2**22):
                        pass
            except OSError as error:
                raise UsageError(f"{path} cannot be read: {error.strerror}. Mend that, or move it away.") from None
    return first_try if _failure(prefix) else None


def _failure(prefix: AnyPath) -> str | None:
    try:
        reader = open_checkpoint(prefix)
        names = sorted(reader.get_variable_to_shape_map())
    except _READ_FAILURES:
        return "its index is cut short or corrupt"
    for name in names:
        try:
            reader.get_tensor(name)
        except IndexError:
            return "its data file is cut short"
        except _READ_FAILURES as error:
            return f"{name} fails its checksum" if "hecksum" in str(error) else "its data file is missing or corrupt"
    return None if names else "its index is empty"
