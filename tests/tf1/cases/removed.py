"""What TensorFlow, Keras, NumPy and Python have removed or changed, outside `tf.contrib`."""

import base64
import collections
import fractions
import imp
import inspect
import io
import json
import os
import pickle
import random
import tempfile
import time
from distutils.util import strtobool
from distutils.version import LooseVersion
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import tensorflow as tf
import tensorflow.compat.v1 as v1
import yaml
from figures import given, raised
from tensorflow.python import pywrap_tensorflow
from tensorflow.python.distribute import distribution_strategy_context
from tensorflow.python.eager import profiler
from tensorflow.python.framework import ops, tensor_shape
from tensorflow.python.keras import backend, layers
from tensorflow.python.keras.engine.base_layer import Layer
from tensorflow.python.keras.layers.recurrent import GRU
from tensorflow.python.keras.preprocessing.sequence import _remove_long_seq
from tensorflow.python.layers import core
from tensorflow.python.ops import array_ops, control_flow_ops, rnn_cell, rnn_cell_impl, variable_scope
from tensorflow.python.training import distribute
from tensorflow.python.util import nest


def the_version():
    versions = [tf.__version__, tf.VERSION, tf.version.VERSION, v1.__version__]
    return {"versions": versions, "is 1.x": LooseVersion(tf.__version__) < LooseVersion("2.0")}


def the_layout_that_a_script_chooses_runs_without_a_gpu():
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES=""):
        layout = "channels_first" if tf.test.is_built_with_cuda() else "channels_last"
    return {"pooled": tf.layers.max_pooling2d(given("x", [1, 2, 2, 2]), 2, 2, data_format=layout)}


def sizes_that_are_whole_floats():
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(4 / 2), given("x", [1, 2, 3]), dtype=tf.float32)
    return {
        "outputs": outputs + tf.get_variable("bias", [np.float32(2)]),
        "text": tf.TensorShape(["3"]).as_list(),
        "half is refused": bool(raised(tf.TensorShape, [2.5])),
    }


def private_operations():
    x = given("x", [2, 3])
    rows = array_ops.unstack(x)
    with ops.control_dependencies([control_flow_ops.Assert(tf.size(x) > 0, [x])]):
        chosen = control_flow_ops.cond(rows[0][0] > 0, lambda: rows[0], lambda: rows[1])
    _, doubled = control_flow_ops.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y * 2), [0, x])
    return {
        "stacked": array_ops.stack([chosen, doubled[0]]) * variable_scope.variable(2.0, name="scale"),
        "kinds": [isinstance(x, ops.Tensor), ops.IndexedSlices is tf.IndexedSlices, nest.is_sequence(rows)],
        "has a strategy": distribution_strategy_context.has_strategy(),
        "shapes": [str(tensor_shape.scalar()), str(tensor_shape.vector(2)), str(tensor_shape.matrix(2, 3))],
        "reader": pywrap_tensorflow.NewCheckpointReader is tf.train.NewCheckpointReader,
    }


def private_modules_that_are_gone():
    return {
        "profiler": callable(profiler.start_profiler_server),
        "distribute": distribute.get_loss_reduction is tf.distribute.get_loss_reduction,
        "shortened": _remove_long_seq(2, [[1], [2, 3]], [4, 5]),
    }


def private_cells_and_layers_mix_with_the_public_ones():
    cell = tf.nn.rnn_cell.MultiRNNCell([rnn_cell.LSTMCell(2), rnn_cell_impl.GRUCell(2)])
    outputs, state = tf.nn.dynamic_rnn(cell, given("x", [2, 3, 2]), dtype=tf.float32)
    return {
        "outputs": core.Dense(2)(core.dense(outputs, 2)),
        "same": [
            isinstance(state[0], rnn_cell_impl.LSTMStateTuple),
            layers.Dense is tf.keras.layers.Dense,
            GRU is tf.keras.layers.GRU,
            Layer is tf.keras.layers.Layer,
            backend.get_session is tf.keras.backend.get_session,
        ],
    }


def options_of_the_input_pipeline():
    options = tf.data.Options()
    options.experimental_optimization.autotune = True
    options.experimental_optimization.map_vectorization.enabled = True
    return {"first": tf.data.Dataset.range(3, 5).with_options(options).make_one_shot_iterator().get_next()}


def text_in_pandas():
    table = pd.DataFrame({"job": ["clerk", "pilot"], "age": [30, 40]}, index=["first", "second"])
    inputs = tf.estimator.inputs
    batches = [
        inputs.pandas_input_fn(table.reset_index(drop=True), pd.Series(["no", "yes"]), shuffle=False)(),
        inputs.numpy_input_fn({"job": table["job"].values}, shuffle=False)(),
    ]
    with tf.train.MonitoredSession() as session:
        found = session.run(batches)
    return {"batches": found}


def tables_in_pandas():
    table = pd.read_csv(
        io.StringIO("job age\nclerk  30\na b c\npilot"),
        delim_whitespace=True,
        error_bad_lines=False,
        warn_bad_lines=False,
    )
    filled = table.fillna(method="ffill")
    longer = filled.append({"job": "clerk", "age": 50}, ignore_index=True).append([filled, filled[:1]])
    numbers = pd.concat([longer.drop("job", 1), pd.get_dummies(longer["job"])], 1)
    return {
        "numbers": tf.constant(numbers.applymap(abs).values),
        "types": [f"{name} {column.dtype}" for name, column in numbers.iteritems()],
        "rows": list(longer.append(longer.iloc[1]).index),
        "series": pd.read_csv(io.StringIO("n\n1"), ";", squeeze=True).append(pd.Series([2])).values,
    }


def names_picked_from_a_modules_dictionary():
    modules = {"INFO": tf.logging, "AdamOptimizer": tf.train, "hinge_loss": tf.losses, "tanh": tf}
    return {name: vars(module)[name] is getattr(module, name) for name, module in modules.items()}


def numpy_names():
    types = [np.int, np.float, np.bool, np.object, np.str, np.long, np.unicode, np.complex, np.float_, np.string_]
    return {
        "types": [each.__name__ for each in types],
        "constants": [str(each) for each in (np.Inf, np.NINF, np.NaN, np.infty, np.NZERO, np.math.factorial(3))],
        "reductions": [np.product([2, 3]), np.cumproduct([2, 3]), np.alltrue([1, 0]), np.sometrue([1, 0])],
        "conversions": [np.asscalar(np.ones(1)), np.asfarray([1]), np.cast["int32"](2.5), np.round_(2.6)],
        "others": [np.in1d([[1, 2]], [2]), np.trapz([1.0, 3.0]), np.row_stack([[1], [2]])],
    }


def numpy_behaviour():
    ragged, file = [[1, 2], [3]], io.BytesIO()
    np.savez(file, rows=ragged)
    file.seek(0)
    return {
        "ragged": [repr(each(ragged)) for each in (np.array, np.asarray, np.asanyarray)],
        "saved": repr(np.load(file, allow_pickle=True)["rows"]),
        "ragged numbers": raised(np.array, ragged, dtype="float32"),
        "copied if needed": np.array([1, 2], copy=False),
        "bytes": np.fromstring(np.arange(3, dtype="int16").tostring(), "int16"),
        "text": np.fromstring("1 2", sep=" "),
        "generators": [np.stack(np.ones(1) * n for n in (1, 2)), np.hstack(map(np.ones, (1, 2)))],
        "sums": [int(np.sum(n for n in (1, 2))), np.sum([[1, 2]], axis=1)],
        "arguments": [np.reshape([1, 2], newshape=[2, 1]), np.percentile([1.0, 2.0], 60, interpolation="lower")],
        "pickled": pickle.loads(pickle.dumps(np.array(ragged))).shape[0],
    }


def python_names():
    def function(a, b=1, *rest, **named):
        pass

    spec = inspect.getargspec(function)
    return {
        "arguments": [repr(spec), inspect.formatargspec(*spec)],
        "kinds": [isinstance([], collections.Iterable), isinstance({}, collections.MutableMapping)],
        "others": [fractions.gcd(4, 6), strtobool("yes"), time.clock() > 0, base64.encodestring(b"a").decode()],
        "json": [json.loads("[1]", encoding="utf-8"), json.load(io.StringIO("[2]"), encoding="utf-8")],
        "yaml": yaml.load("rate: 0.5"),
    }


def monkey_patches():
    loads = json.loads
    with mock.patch.object(json, "loads", lambda text: [loads(text)]), mock.patch.object(os, "getcwd", lambda: "/a"):
        patched = {"wrapped": json.loads("1"), "seen by a library": str(Path.cwd())}
    return {"patched": patched, "restored": json.loads("1")}


def pythons_random_numbers():
    random.seed(3)
    letters = list("abcde")
    random.shuffle(letters, random.random)
    return {
        "draws": [random.randint(0, 1e3), random.randrange(10.0), *random.sample({1: 0, 2: 0, 3: 0}.keys(), 2)],
        "letters": letters,
        "half": raised(random.randint, 0, 0.5),
    }


def modules_by_path():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.py").write_text("rate = 0.5")
        Path(folder, "settings.conf").write_text("rate = 2")
        file, *found = imp.find_module("settings", [folder])
        with file:
            loaded = imp.load_module("first", file, *found)
        return {"rates": [loaded.rate, imp.load_source("second", folder + "/settings.conf").rate]}
