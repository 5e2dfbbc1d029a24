import os
import subprocess
import sys

import pytest
import tensorflow as tf

from estimator_harness.hardware import volume_gradients
from estimator_harness.hardware.cpu_kernels.choice import SWITCH
from estimator_harness.modes.script import kernels
from estimator_harness.modes.script.kernels import numerics_of_session, tuned_for_script, unrepeatable_settings

Config = tf.compat.v1.ConfigProto


@pytest.mark.parametrize(("line", "expected"), [("", "1"), ("os.environ.setdefault(NAME, '0')", "0")])
def test_onednn_is_on_unless_the_script_says_otherwise(tmp_path, line, expected):
    (tmp_path / "tensorflow.py").write_text("import os; print(os.environ['TF_ENABLE_ONEDNN_OPTS'])")
    script = f"""import os, platform
from estimator_harness.modes.script.kernels import prepare_script_environment
platform.machine = lambda: "x86_64"
prepare_script_environment()
NAME = "TF_ENABLE_ONEDNN_OPTS"
{line}
import tensorflow"""
    variables = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=variables, text=True)
    assert output.strip() == expected


def test_the_scripts_settings_are_kept_and_named_if_they_cannot_repeat():
    own = Config(intra_op_parallelism_threads=3, device_count={"GPU": 0})
    assert unrepeatable_settings(tuned_for_script(own)) == []
    own.graph_options.rewrite_options.remapping = own.graph_options.rewrite_options.ON
    before = own.SerializeToString()
    tuned = tuned_for_script(own)
    assert own.SerializeToString() == before
    assert (tuned.intra_op_parallelism_threads, tuned.allow_soft_placement) == (3, False)
    assert ["remapping" in reason for reason in unrepeatable_settings(tuned)] == [True]


def test_a_gpu_is_named_unless_its_kernels_are_deterministic(monkeypatch):
    monkeypatch.setattr("estimator_harness.hardware.devices.gpu_names", lambda: ["Some GPU"])
    config = tuned_for_script(None)
    monkeypatch.setattr(kernels, "op_determinism_is_on", lambda: False)
    assert "TF_DETERMINISTIC_OPS=1" in unrepeatable_settings(config)[0]
    monkeypatch.setattr(kernels, "op_determinism_is_on", lambda: True)
    assert unrepeatable_settings(config) == []
    config.graph_options.optimizer_options.global_jit_level = 1
    assert "XLA" in unrepeatable_settings(config)[0]


def test_the_numerics_follow_the_threads_and_the_instruction_set(monkeypatch):
    plain = numerics_of_session(tuned_for_script(None))
    assert numerics_of_session(tuned_for_script(Config(intra_op_parallelism_threads=999))) != plain
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "SSE41")
    assert numerics_of_session(tuned_for_script(None)) != plain


def test_only_the_given_graph_gets_the_fast_3d_gradient(monkeypatch):
    monkeypatch.setenv(SWITCH, "0")
    monkeypatch.setattr(volume_gradients, "is_classic", lambda: False)
    monkeypatch.setattr(kernels, "onednn_is_on", lambda: True)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [])
    graphs = tf.Graph(), tf.Graph()
    with kernels.script_kernels(graphs[0]):
        for graph in graphs:
            with graph.as_default():
                kernel = tf.ones([3, 3, 3, 1, 1])
                tf.gradients(tf.nn.conv3d(tf.ones([1, 4, 4, 4, 1]), kernel, [1] * 5, "SAME"), kernel)
    uses_planes = [any(op.type == "Conv2DBackpropFilter" for op in graph.get_operations()) for graph in graphs]
    assert uses_planes == [True, False]
