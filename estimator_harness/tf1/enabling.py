"""Defines `enable_estimator`, which gives a script `tf.estimator`, and on request the rest of TensorFlow 1."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from estimator_harness import compat
from estimator_harness.base.import_hooks import after_import, around_import
from estimator_harness.tf1.estimator_shim import install_estimator_shim
from estimator_harness.tf1.patches.literal_paths import take_checkpoint_paths_literally
from estimator_harness.tf1.patches.step_order import read_the_step_as_1_15_did
from estimator_harness.tf1.unsupported import refuse_what_is_unsupported


def enable_estimator(*, tf1: bool = False) -> None:
    """Makes `tf.estimator` and `tf.compat.v1.layers` work after TensorFlow 2.15.

    On any release, it also lets TensorFlow read checkpoints whose path looks like a glob pattern.
    Call it before or after `import tensorflow`, but before the first use of `tf.keras`, which becomes Keras 2.

    Args:
        tf1: Whether each later `import tensorflow` gives the API of 1.15, with `tf.contrib`, on any release. Your own
            modules then also get the names that NumPy and Python have removed.
    """
    install_estimator_shim()
    take_checkpoint_paths_literally()
    if tf1 or not compat.is_classic():
        refuse_what_is_unsupported()
    if tf1:
        _enable_tf1()


@functools.cache
def enable_tf_slim() -> None:
    """Gives `tf_slim` the private names of TensorFlow that it needs, should a script import it without `--tf1`."""

    @contextlib.contextmanager
    def with_old_names() -> Iterator[None]:
        from estimator_harness.tf1.importing import install_legacy_imports

        install_legacy_imports(only_to="tf_slim")
        yield

    around_import("tf_slim", with_old_names)


@functools.cache
def _enable_tf1() -> None:
    from estimator_harness.tf1.importing import install_legacy_imports
    from estimator_harness.tf1.patches.libraries import patch_libraries

    install_legacy_imports()
    patch_libraries()
    after_import("tensorflow", _behave_as_1_15)
    after_import("tensorflow_estimator", read_the_step_as_1_15_did)


def _behave_as_1_15(tf: Any) -> None:
    from tensorflow.python.autograph.core import config

    tf.compat.v1.disable_v2_behavior()
    # AutoGraph left `tf.contrib` alone, as a part of TensorFlow.
    config.CONVERSION_RULES += (config.DoNotConvert("estimator_harness.tf1"), config.DoNotConvert("tf_slim"))
