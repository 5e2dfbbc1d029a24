"""Gives the engine the private parts of TensorFlow through which every op, seed and function call enters a graph."""

from tensorflow.python.data.ops import structured_function
from tensorflow.python.data.util import random_seed as dataset_seeds
from tensorflow.python.data.util import traverse
from tensorflow.python.eager import lift_to_graph
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.framework import function, op_def_library, op_def_registry, random_seed
from tensorflow.python.framework.func_graph import FuncGraph
from tensorflow.python.ops import control_flow_ops, control_flow_util, control_flow_v2_func_graphs, script_ops
from tensorflow.python.ops.parallel_for import control_flow_ops as vectorizing

KERAS_BACKENDS = ("keras.src.backend", "tf_keras.src.backend", "tensorflow.python.keras.backend")

__all__ = [
    "KERAS_BACKENDS",
    "ConcreteFunction",
    "FuncGraph",
    "control_flow_ops",
    "control_flow_util",
    "control_flow_v2_func_graphs",
    "dataset_seeds",
    "function",
    "lift_to_graph",
    "op_def_library",
    "op_def_registry",
    "random_seed",
    "script_ops",
    "structured_function",
    "traverse",
    "vectorizing",
]
