"""Starts to note what a script is given: its arguments, its `HParams` and the files that it opens."""

from estimator_harness.modes.script.record.data import opened_files
from estimator_harness.modes.script.record.values import parsers

_is_watching = False


def watch_arguments() -> None:
    """Starts the watching. Call this before the script's first line. It imports neither argparse nor TensorFlow."""
    global _is_watching
    if not _is_watching:
        _is_watching = True
        parsers.watch()
        opened_files.watch()


def is_watching() -> bool:
    """Returns whether `run` records this process's Estimator calls."""
    return _is_watching
