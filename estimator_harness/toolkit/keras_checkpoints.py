"""Reads the object-based checkpoints that Keras and `tf.train.Checkpoint` write."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from estimator_harness.base.errors import UsageError
from estimator_harness.base.paths import AnyPath

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_VARIABLE_KEY = re.compile(rf"(?P<path>.+?)(/\.OPTIMIZER_SLOT/.*/(?P<slot>\w+))?{re.escape(_VALUE)}")


class KerasCheckpoint:
    """An object-based checkpoint, opened for a workload's `importer` to read.

    Such a checkpoint stores each variable under its object path, such as `model/layer_with_weights-0/kernel`.
    Opening one imports TensorFlow.

    Args:
        prefix: The checkpoint's path, without `.index`.

    Raises:
        UsageError: The checkpoint is damaged. `read` can raise this too.
    """

    keys: list[str]
    """The keys of all stored tensors."""

    def __init__(self, prefix: AnyPath) -> None:
        import tensorflow as tf

        self._prefix = prefix
        with self._reporting_damage():
            self._reader = tf.compat.v1.train.NewCheckpointReader(str(prefix))
            self.keys = list(self._reader.get_variable_to_shape_map())

    def variables(self) -> dict[str, tuple[str, str | None]]:
        """Returns the object path of each stored variable by its key, with the name of the optimizer slot or `None`.

        A slot, such as Adam's `m`, has the path of the variable that it belongs to.
        """
        matches = filter(None, map(_VARIABLE_KEY.fullmatch, self.keys))
        return {match[0]: (match["path"], match["slot"]) for match in matches}

    def key_of(self, path: str) -> str | None:
        """Returns the key of the variable with this object path, or `None` if the checkpoint lacks the variable."""
        return path + _VALUE if path + _VALUE in self.keys else None

    def read(self, key: str) -> Any:
        """Returns the value that is stored under `key`: a NumPy array or scalar, or bytes for a string."""
        with self._reporting_damage():
            return self._reader.get_tensor(key)

    @contextlib.contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        import tensorflow as tf

        try:
            yield
        except (tf.errors.OpError, IndexError, RuntimeError) as error:
            reason = str(error).strip().splitlines()[0]
            raise UsageError(
                f"The checkpoint {self._prefix} is damaged: {reason}. Put back a good copy, or move it away."
            ) from None
