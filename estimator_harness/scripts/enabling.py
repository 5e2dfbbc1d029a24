"""The one line that gives a script `tf.estimator`."""

from estimator_harness import compat
from estimator_harness.scripts.tf1 import mean_tf1
from estimator_harness.scripts.unsupported import refuse_what_is_unsupported


def enable_estimator(*, tf1: bool = False) -> None:
    """Makes `tf.estimator` and `tf.compat.v1.layers` work after TensorFlow 2.15. On 2.15 it changes nothing.

    Call it before or after `import tensorflow`, but before the first use of `tf.keras`, which becomes Keras 2.
    With `tf1`, each later `import tensorflow` also means the 1.x API, on any release.
    """
    compat.revive_estimator()
    if tf1 or not compat.is_classic():
        refuse_what_is_unsupported()
    if tf1:
        mean_tf1()
