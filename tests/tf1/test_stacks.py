"""The shim that adds Estimator to newer TensorFlow releases, and runs that move between the two stacks."""

import os
import sys

import pytest
import tensorflow as tf
from support.command_line import ROOT, cli, command, history, program, tiny_resnet
from support.ranks import assert_close_weights

from estimator_harness.compat import is_classic

OTHER_PROGRAM = ROOT / (".venv-current" if is_classic() else ".venv") / "bin" / "estimator-harness"
only_current = pytest.mark.skipif(is_classic(), reason="It is about TensorFlow after 2.15.")

USES = """
import tensorflow as tf
import tensorflow.compat.v1 as v1
import tensorflow.estimator.export as export
from tensorflow import estimator
from tensorflow.compat.v1.layers import dense
from tensorflow.keras.layers import Dense
from tensorflow.python.tpu import tpu_config, tpu_estimator
everything = {}
exec("from tensorflow import *", everything)
assert everything["estimator"].Estimator is estimator.Estimator
assert (tpu_config.TPUConfig, tpu_estimator.TPUEstimator) == (v1.estimator.tpu.TPUConfig, v1.estimator.tpu.TPUEstimator)
assert estimator.export is export and tf.compat.v2.estimator.Estimator is estimator.Estimator
assert v1.estimator.DNNClassifier is not estimator.DNNClassifier and "Estimator" in dir(tf.estimator)
assert Dense is tf.keras.layers.Dense and issubclass(v1.layers.Dense, tf.keras.layers.Layer)
with tf.Graph().as_default():
    dense(tf.ones([1, 2]), 3)
    print(v1.global_variables()[0].name)
"""
ENABLE = "import estimator_harness; estimator_harness.enable_estimator()\n"


@pytest.mark.slow
@pytest.mark.parametrize("start", [ENABLE, f"import tensorflow\n{ENABLE}"], ids=["before", "after"])
def test_one_line_before_or_after_the_import_gives_the_estimator(start):
    assert command(sys.executable, "-c", start + USES).stdout == "dense/kernel:0\n"


@only_current
def test_keras_3_that_is_in_use_already_is_named():
    done = command(sys.executable, "-c", f"from tensorflow.keras import layers\n{ENABLE}", status=1)
    assert "Call enable_estimator() earlier" in done.stderr


@pytest.mark.skipif(not is_classic(), reason="It is about TensorFlow 2.15.")
def test_on_2_15_it_only_prepares_for_checkpoint_paths_that_look_like_patterns():
    script = """
import builtins, os, sys, estimator_harness
estimator_harness.tf1.enabling.take_checkpoint_paths_literally()
state = lambda: (dict(os.environ), list(sys.meta_path), builtins.__import__, "tensorflow" in sys.modules)
before = state()
estimator_harness.enable_estimator()
print(state() == before)
"""
    assert command(sys.executable, "-c", script).stdout == "True\n"


@pytest.mark.parametrize(
    ("tensorflow", "keras", "message"),
    [
        ("2.12.0", "2.12.0", "supports 2.15 and the later 2.x"),
        ("3.0.0", "3.0.0", "supports 2.15 and the later 2.x"),
        ("2.30.0", "2.22.0", "tf-keras 2.22.0 does not go with it. To fix that: pip install 'tf-keras==2.30.*'"),
        ("2.30.0", "2.30.0", "it lacks what Estimator 2.15 needs"),
    ],
)
def test_a_release_that_cannot_be_supported_is_named_before_anything_is_written(
    tmp_path, shards, run, tensorflow, keras, message
):
    for name, version in (("tensorflow", tensorflow), ("tf_keras", keras)):
        (tmp_path / f"{name}.py").write_text(f"__version__ = {version!r}")
        (tmp_path / f"{name}-{version}.dist-info").mkdir()
        (tmp_path / f"{name}-{version}.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    done = program(*tiny_resnet(shards, run), "--quiet", status=1, env={"PYTHONPATH": str(tmp_path)})
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"Error: tf.estimator is not available on TensorFlow {tensorflow}: ")
    assert message in line
    assert not run.exists()


def test_only_the_tf1_package_touches_private_modules():
    sources = (
        path
        for top in ("estimator_harness", "resnet_like", "unet3d", "official")
        for path in (ROOT / top).rglob("*.py")
    )
    private = ("tensorflow.python", "tensorflow.core", "tensorflow_estimator.", "__internal__", "_tfmw_")
    users = {path for path in sources if any(name in path.read_text() for name in private)}
    assert {path.relative_to(ROOT).parts[:2] for path in users} == {("estimator_harness", "tf1")}


@pytest.mark.slow
@pytest.mark.skipif(
    not (OTHER_PROGRAM.exists() or os.environ.get("ESTIMATOR_HARNESS_SKIP_NOTHING")),
    reason="The other stack is not installed. `./run.sh --stack=NAME doctor` installs it.",
)
def test_a_run_of_the_other_stack_resumes_here(shards, run, tmp_path):
    # At a high rate, one ReLU that the stacks round to different sides of 0 sends the two runs apart.
    flags = [*tiny_resnet(shards, run), "--blr=0.001", "--max_train_steps=8"]
    cli(*flags, f"--model_dir={tmp_path / 'unbroken'}")
    command(OTHER_PROGRAM, *flags, "--max_train_steps=3")
    assert "Guarantee: same data, because stack changed from" in cli(*flags).stderr
    first, second = history(run)
    assert first["packages"]["tensorflow"] != second["packages"]["tensorflow"] == tf.__version__
    assert_close_weights(run, tmp_path / "unbroken", tolerance=1e-3)
