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
    """The user's last line in the traceback, to stand before a message."""
    metadata = getattr(error, "ag_error_metadata", None)  # AutoGraph runs a rewritten copy, and knows the original.
    frames = reversed(metadata.translated_stack) if metadata else traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""


def before_autograph(error: BaseException) -> BaseException:
    """AutoGraph replaces what is raised in a `dataset.map` function, or in a mirrored `model_fn`."""
    while error.__context__ and all(hasattr(each, "ag_error_metadata") for each in (error, error.__context__)):
        error = error.__context__
    return error


def is_of_tf1(error: BaseException) -> bool:
    """Whether it is about a name that only the 1.x API has."""
    tf = sys.modules.get("tensorflow")
    if not (tf and isinstance(error, AttributeError) and error.name and isinstance(error.obj, ModuleType)):
        return False
    module = error.obj.__name__
    old = tf.compat.v1 if error.obj is tf else getattr(tf.compat.v1, module.rpartition(".")[2], None)
    return module.startswith(("tensorflow", "keras", "tf_keras")) and hasattr(old, error.name)


@contextlib.contextmanager
def explained_for_workloads() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = before_autograph(error)
        if isinstance(cause, flags.UnparsedFlagAccessError | flags.UnrecognizedFlagError):
            problem = "FLAGS is read before the harness has parsed the flags. Move that into a function that it calls."
        elif is_of_tf1(cause):
            problem = f"{cause}. That name is of TensorFlow 1: call enable_estimator(tf1=True) before the import."
        elif cause is not error and isinstance(cause, HarnessError):
            raise cause from None
        else:
            raise
        raise UsageError(place_of(error) + problem) from None
