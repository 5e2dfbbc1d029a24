"""A training harness for `tf.estimator` code. These names are all that a workload needs.

Importing this package neither imports TensorFlow nor defines an absl flag.
"""

from estimator_harness.cli.main import main
from estimator_harness.console import tell, warn
from estimator_harness.errors import UsageError
from estimator_harness.inputs.file_cache import cached_for_files
from estimator_harness.inputs.sources import Data, IndexedSource, Shard
from estimator_harness.options.declare import Flags, flag
from estimator_harness.options.settings import Settings
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.planning.schedule import Epochs, Schedule
from estimator_harness.workload import Command, Export, Goal, Params, Predict, WarmStart, Workload

__all__ = [
    "AnyPath",
    "Command",
    "Data",
    "Epochs",
    "Export",
    "Flags",
    "Goal",
    "IndexedSource",
    "Params",
    "Predict",
    "Schedule",
    "Settings",
    "Shard",
    "UsageError",
    "WarmStart",
    "Workload",
    "as_path",
    "cached_for_files",
    "flag",
    "main",
    "tell",
    "warn",
]
