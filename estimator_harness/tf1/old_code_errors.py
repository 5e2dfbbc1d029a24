"""Tells users what to do about the errors that TF1 code meets outside TensorFlow 1."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from absl import flags

from estimator_harness.base.errors import HarnessError, UsageError

_LIBRARIES = (sys.prefix + "/lib", sys.base_prefix + "/lib", str(Path(__file__).parent.parent), "<")


def place_of(error: BaseException) -> str:
    """Returns the user's last file and line in the traceback as a prefix for a message, or an empty string."""
    metadata = getattr(error, "ag_error_metadata", None)  # AutoGraph runs a rewritten copy, and knows the original.
    frames = reversed(metadata.translated_stack) if metadata else traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""


def before_autograph(error: BaseException) -> BaseException:
    """Returns the error that was first raised. AutoGraph replaces errors in `dataset.map` or a mirrored `model_fn`."""
    while error.__context__ and all(hasattr(each, "ag_error_metadata") for each in (error, error.__context__)):
        error = error.__context__
    return error


def is_of_tf1(error: BaseException) -> bool:
    """Returns whether the error is about a name that only the 1.x API has."""
    tf = sys.modules.get("tensorflow")
    if not (tf and isinstance(error, AttributeError) and error.name and isinstance(error.obj, ModuleType)):
        return False
    module = error.obj.__name__
    old = tf.compat.v1 if error.obj is tf else getattr(tf.compat.v1, module.rpartition(".")[2], None)
    return module.startswith(("tensorflow", "keras", "tf_keras")) and hasattr(old, error.name)


@contextlib.contextmanager
def explained_for_workloads() -> Iterator[None]:
    """Turns the typical errors of TF1 code in a workload into a `UsageError` that names the line and the fix."""
    try:
        yield
    except Exception as error:
        cause = before_autograph(error)
        if isinstance(cause, flags.UnparsedFlagAccessError | flags.UnrecognizedFlagError):
            problem = "FLAGS is read before the harness has parsed the flags. Move that into a function that it calls."
        elif is_of_tf1(cause):
            problem = f"{cause}. Only TensorFlow 1 has that name: call enable_estimator(tf1=True) before the import."
        elif cause is not error and isinstance(cause, HarnessError):
            raise cause from None
        else:
            raise
        raise UsageError(place_of(error) + problem) from None
