"""Drops what a script's user cannot act on: TensorFlow's start-up and deprecation notices, and doubled log lines."""

import contextlib
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from estimator_harness.base.import_hooks import after_import, around_import
from estimator_harness.hardware.start_up_notices import hide_library_warnings, stderr_without_notices
from estimator_harness.tf1.internals import look_for_gpus_if_there_is_no_driver

_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_DEPRECATION_IN_THE_LOG = re.compile(
    r"(?s)From %s: .*(deprecated|will be removed)|Please fix your imports\.|.*tf\.keras\.\S+ is deprecated"
    r"|`(tf|Layer)\.[\w.]+` is deprecated|options\.experimental_\w+ is deprecated"
)
_DEPRECATION_WARNINGS = (
    r"(?s)`(tf|layer|Model)\.[\w.]+` .*(is deprecated|will be removed)",
    r"The `lr` argument is deprecated",
    r"distutils Version classes are deprecated",
    r".*invalid escape sequence",
    r"Property \w+ is deprecated, please use",
)


def quieten() -> None:
    """Installs the filters. The script's own output stays, as do TensorFlow's warnings about the script."""
    around_import("tensorflow", _starting_quietly)
    after_import("tensorflow", _filter_the_log)
    hide_library_warnings()
    for message in _DEPRECATION_WARNINGS:
        warnings.filterwarnings("ignore", message)


@contextlib.contextmanager
def _starting_quietly() -> Iterator[None]:
    """Hides the notices of TensorFlow's import. A `TF_CPP_MIN_LOG_LEVEL` that is set is kept, and 0 shows them all."""
    if os.environ.setdefault(_LEVEL, "1") == "0":
        yield
        return
    with stderr_without_notices():
        yield
        look_for_gpus_if_there_is_no_driver()


def _filter_the_log(tf: Any) -> None:
    """Drops deprecation notices, and makes sure that only one handler prints each record to stderr."""
    from absl.logging import get_absl_handler, get_absl_logger

    logger, absl_handler = tf.get_logger(), get_absl_handler()
    tensorflow_handlers = list(logger.handlers)

    def is_shown_by_the_script(record: logging.LogRecord) -> bool:
        inherited = logging.root.handlers if logger.propagate else []
        return any(_shows(each, record) for each in (*logger.handlers, *inherited) if each not in tensorflow_handlers)

    def is_shown_by_tensorflow(record: logging.LogRecord) -> bool:
        return record.name == logger.name and any(_shows(each, record) for each in logger.handlers)

    for each in (logger, get_absl_logger()):
        each.addFilter(lambda record: not _DEPRECATION_IN_THE_LOG.match(str(record.msg)))
    for handler in tensorflow_handlers:
        handler.addFilter(lambda record: not is_shown_by_the_script(record))
    absl_handler.addFilter(
        lambda record: not (_is_on_stderr(absl_handler.python_handler) and is_shown_by_tensorflow(record))
    )


def _shows(handler: logging.Handler, record: logging.LogRecord) -> bool:
    return _is_on_stderr(handler) and record.levelno >= handler.level


def _is_on_stderr(handler: logging.Handler) -> bool:
    return getattr(handler, "stream", None) is sys.stderr
