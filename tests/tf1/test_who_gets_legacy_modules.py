"""The user's modules get the names of 2020. Installed libraries get what is installed."""

import json

import pytest
from support.command_line import hparams, program

from estimator_harness.compat import is_classic

PROBE = """
import collections, inspect
import numpy as np
import tensorflow as tf
SEES = {
    "version 1": tf.__version__.startswith("1."),
    "tf.app": hasattr(tf, "app"),
    "contrib": hasattr(tf, "contrib"),
    "np.int": hasattr(np, "int"),
    "Iterable": hasattr(collections, "Iterable"),
    "tostring": hasattr(np.ones(1), "tostring"),
}
"""
SCRIPT = """
from absl import flags
flags.DEFINE_string("log_dir", "summaries", "The script's own.")

import importlib, json, multiprocessing, pickle, sys
import keras, numpy as np, tensorflow as tf
import cpuinfo, keras_model, numba.types, old_library, tensorflow_new, pipes
from keras.layers.core import Dense
from keras.optimizers import SGD

def seen_in_a_child(_):
    return np.int is int

def main(_):
    try:
        from tensorflow.app.flags import nothing
    except ImportError:
        assert tf.app.flags.FLAGS.log_dir
    model = keras.models.Sequential([Dense(1, input_shape=(2,)), keras.layers.BatchNormalization()])
    model.compile(SGD(lr=0.1), "mse")
    estimator = tf.keras.estimator.model_to_estimator(model, model_dir="run")
    estimator.train(lambda: tf.data.Dataset.from_tensors((np.eye(2), np.ones([2, 1]))).repeat(), max_steps=2)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        child = pool.map(seen_in_a_child, [0])
    print(json.dumps({
        "modules": {module.__name__: module.SEES for module in (keras_model, old_library, tensorflow_new)},
        "child": child,
        "own module": pipes.IS_THE_USERS,
        "log_dir": flags.FLAGS.log_dir,
        "steps": int(estimator.get_variable_value("global_step")),
        "by importlib": importlib.import_module("tensorflow.contrib.rnn") is tf.contrib.rnn,
        "by __dict__": tf.contrib.rnn.__dict__["GRUCell"] is tf.nn.rnn_cell.GRUCell,
        "pickled": pickle.loads(pickle.dumps(np)) is np,
        "for Numba": numba.types.resolve(np, "sum") is sys.modules["numpy"].sum,
        "CPU": cpuinfo.get_cpu_info(),
        "numpy itself": hasattr(sys.modules["numpy"], "int"),
    }))

if __name__ == "__main__":
    tf.app.run()
"""


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("legacy")
    (folder / "site-packages" / "numba").mkdir(parents=True)
    (folder / "site-packages" / "numba" / "__init__.py").touch()
    (folder / "site-packages" / "numba" / "types.py").write_text("resolve = lambda module, name: getattr(module, name)")
    for name in ("keras_model", "site-packages/old_library", "site-packages/tensorflow_new"):
        (folder / f"{name}.py").write_text(PROBE)
    (folder / "site-packages" / "cpuinfo.py").write_text("get_cpu_info = lambda: {'brand_raw': 'a CPU'}")
    (folder / "pipes.py").write_text("IS_THE_USERS = True")
    (folder / "script.py").write_text(SCRIPT)
    variables = {"PYTHONPATH": str(folder / "site-packages")}
    return folder, json.loads(program("run", "--tf1", "script.py", "--log_dir=mine", cwd=folder, env=variables).stdout)


def seen_by(launch, module):
    always = {"tostring"} if is_classic() else set()  # NumPy 1 still has it.
    return {name for name, is_seen in launch[1]["modules"][module].items() if is_seen} - always


def test_the_users_module_sees_all_of_it_whatever_its_name(launch):
    assert all(launch[1]["modules"]["keras_model"].values())
    assert launch[1]["child"] == [True]


def test_a_library_for_tensorflow_1_sees_only_the_old_api(launch):
    assert seen_by(launch, "old_library") == {"tf.app", "contrib"}


def test_a_library_for_tensorflow_2_sees_none_of_it(launch):
    assert seen_by(launch, "tensorflow_new") == set()
    assert not launch[1]["numpy itself"]


@pytest.mark.parametrize("way", ["own module", "by importlib", "by __dict__", "pickled", "for Numba"])
def test_old_modules_behave_as_modules(launch, way):
    assert launch[1][way] is True


def test_cpuinfo_has_the_key_that_the_model_gardens_logger_reads(launch):
    assert launch[1]["CPU"] == {"brand": "a CPU", "brand_raw": "a CPU"}


def test_a_model_of_plain_keras_trains_as_an_estimator(launch):
    assert launch[1]["steps"] == 2


def test_the_script_may_define_log_dir_and_it_is_recorded(launch):
    assert launch[1]["log_dir"] == hparams(launch[0] / "run")["log_dir"] == "mine"
