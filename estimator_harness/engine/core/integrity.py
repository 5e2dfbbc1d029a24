"""Opens checkpoints, and finds those that are damaged."""

from typing import Any

import tensorflow as tf

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath
from estimator_harness.run_folder import checkpoints
from estimator_harness.run_folder.checkpoints import Checkpoint

_READ_FAILURES = (tf.errors.OpError, ValueError, IndexError, RuntimeError, MemoryError)


def open_checkpoint(prefix: AnyPath) -> Any:
    """Returns a reader of a checkpoint. `tf.train.load_checkpoint` mistakes a prefix for a folder on some systems."""
    return tf.compat.v1.train.NewCheckpointReader(str(prefix))


def variable_shapes(prefix: AnyPath) -> dict[str, list[int]]:
    """Returns the shape of each variable in a checkpoint, or an empty dictionary if its index is damaged."""
    try:
        return dict(open_checkpoint(prefix).get_variable_to_shape_map())
    except _READ_FAILURES:
        return {}


def find_damaged(folder: AnyPath) -> dict[Checkpoint, str]:
    """Returns the damaged checkpoints that are newer than the newest intact one, each with what is wrong with it."""
    reasons = dict.fromkeys(checkpoints.without_index(folder), "its index is missing")
    damaged = {}
    for checkpoint in sorted([*checkpoints.in_folder(folder), *reasons], key=lambda found: -found.step):
        if not (reason := reasons.get(checkpoint) or damage_of(checkpoint.prefix)):
            break
        damaged[checkpoint] = reason
    return damaged


def damage_of(prefix: AnyPath) -> str | None:
    """Returns what is wrong with a checkpoint, or `None`. It reads every tensor, which verifies the checksums."""
    if not (first_try := _read_failure(prefix)):
        return None
    # A missing permission or a network outage is not damage, so it must not cause the checkpoint to be set aside.
    for path in prefix.parent.glob("*"):
        if path.name.startswith(f"{prefix.name}.") and path.is_file():
            try:
                with path.open("rb") as file:
                    while file.read(2**22):
                        pass
            except OSError as error:
                raise UsageError(f"{path} cannot be read: {error.strerror}. Fix that, or move the file away.") from None
    return first_try if _read_failure(prefix) else None


def _read_failure(prefix: AnyPath) -> str | None:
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
