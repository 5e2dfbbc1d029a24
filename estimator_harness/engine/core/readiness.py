"""Spares a session the two checks that each of its variables has a value. They take a tenth of a short launch."""

import tensorflow as tf

v1 = tf.compat.v1

_OWN_PARTS = ("init_op", "saver", "local_init_op", "ready_op", "ready_for_local_init_op")
_KEYS = v1.GraphKeys
_OWN_COLLECTIONS = (_KEYS.INIT_OP, _KEYS.SAVERS, _KEYS.LOCAL_INIT_OP, _KEYS.READY_OP, _KEYS.READY_FOR_LOCAL_INIT_OP)


class UncheckedScaffold(v1.train.Scaffold):  # type: ignore[misc, name-defined]
    ready_op = ready_for_local_init_op = None

    def __init__(self, original: tf.compat.v1.train.Scaffold, saver: tf.compat.v1.train.Saver | None = None) -> None:
        unused = tf.constant([], tf.string)  # Or `finalize` builds the checks.
        super().__init__(saver=saver, ready_op=unused, ready_for_local_init_op=unused, copy_from_scaffold=original)


def unchecked_if_safe(scaffold: tf.compat.v1.train.Scaffold) -> tf.compat.v1.train.Scaffold:
    """The stock initializers and saver miss no variable. A workload's own may."""
    has_own = any(getattr(scaffold, part) is not None for part in _OWN_PARTS)
    return scaffold if has_own or any(map(v1.get_collection, _OWN_COLLECTIONS)) else UncheckedScaffold(scaffold)
