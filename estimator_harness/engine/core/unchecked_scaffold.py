"""A scaffold without the two checks that every variable is initialized, which take a tenth of a short launch."""

import tensorflow as tf

v1 = tf.compat.v1

_CUSTOM_PARTS = ("init_op", "saver", "local_init_op", "ready_op", "ready_for_local_init_op")
_KEYS = v1.GraphKeys
_CUSTOM_COLLECTIONS = (_KEYS.INIT_OP, _KEYS.SAVERS, _KEYS.LOCAL_INIT_OP, _KEYS.READY_OP, _KEYS.READY_FOR_LOCAL_INIT_OP)


class UncheckedScaffold(v1.train.Scaffold):  # type: ignore[misc, name-defined]
    """A copy of a scaffold whose session does not check that the variables are initialized."""

    ready_op = ready_for_local_init_op = None

    def __init__(self, original: tf.compat.v1.train.Scaffold, saver: tf.compat.v1.train.Saver | None = None) -> None:
        unused = tf.constant([], tf.string)  # Without these placeholders, `finalize` would build the checks.
        super().__init__(saver=saver, ready_op=unused, ready_for_local_init_op=unused, copy_from_scaffold=original)


def unchecked_if_safe(scaffold: tf.compat.v1.train.Scaffold) -> tf.compat.v1.train.Scaffold:
    """Returns `scaffold` without the checks, unless it has a custom initializer or saver, which may miss a variable."""
    is_custom = any(getattr(scaffold, part) is not None for part in _CUSTOM_PARTS)
    return scaffold if is_custom or any(map(v1.get_collection, _CUSTOM_COLLECTIONS)) else UncheckedScaffold(scaffold)
