"""Gives `run` the private parts of TensorFlow through which an Estimator seeds, runs, saves and finds its checkpoints.

Each is imported when it is first used, because `run` prepares the interpreter before the script imports TensorFlow.
"""

import pkgutil
from typing import Any

_PLACES = {
    "CheckpointReader": "tensorflow.python.training.py_checkpoint_reader:CheckpointReader",
    "CheckpointState": "tensorflow.python.training.checkpoint_state_pb2:CheckpointState",
    "EvalResult": "tensorflow_estimator.python.estimator.training:_EvalResult",
    "MonitoredSession": "tensorflow.python.training.monitored_session:_MonitoredSession",
    "SavedModel": "tensorflow.core.protobuf.saved_model_pb2:SavedModel",
    "Saver": "tensorflow.python.training.saver:Saver",
    "checkpoint_management": "tensorflow.python.checkpoint.checkpoint_management:",
    "context": "tensorflow.python.eager.context:",
    "dataset_seeds": "tensorflow.python.data.util.random_seed:",
    "estimator": "tensorflow_estimator.python.estimator.estimator:",
    "file_io": "tensorflow.python.lib.io.file_io:",
    "keras_lib": "tensorflow_estimator.python.estimator.keras_lib:",
    "random_seed": "tensorflow.python.framework.random_seed:",
}


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(name)
    return pkgutil.resolve_name(_PLACES[name])
