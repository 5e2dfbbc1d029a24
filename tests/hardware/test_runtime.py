import json
import os
import platform
import sys

import pytest
import tensorflow as tf
from support.command_line import command

from estimator_harness import UsageError
from estimator_harness.distributed.cluster import RankPlacement
from estimator_harness.hardware import configs, devices
from estimator_harness.options.common import Hardware

FIRST_CONVOLUTION = """
import gc, json, os
from estimator_harness import main
main(["--version"])
import tensorflow.compat.v1 as tf
assert gc.isenabled() and gc.get_freeze_count() > 100_000
with tf.Graph().as_default(), tf.Session() as session:
    x, trace = tf.placeholder(tf.float32, [1, 4, 4, 8]), tf.RunMetadata()
    options = tf.RunOptions(output_partition_graphs=True)
    session.run(tf.nn.conv2d(x, tf.ones([3, 3, 8, 8]), 1, "SAME"), {x: [[[[0] * 8] * 4] * 4]}, options, trace)
print(json.dumps([[node.op for node in trace.partition_graphs[0].node], os.environ["TF_GPU_THREAD_MODE"]]))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is turned on only for x86")
@pytest.mark.parametrize("env", [{}, {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_GPU_THREAD_MODE": "global"}])
def test_fast_kernels_are_on_and_user_variables_win(env):
    ops, thread_mode = json.loads(command(sys.executable, "-c", FIRST_CONVOLUTION, env=env).stdout.splitlines()[-1])
    assert any("Mkl" in op for op in ops) == (not env)
    assert thread_mode == ("global" if env else "gpu_private")


TOO_LATE = """
import os, tensorflow
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
""" + FIRST_CONVOLUTION.replace("assert gc", "# gc").replace("TF_GPU_THREAD_MODE", "TF_ENABLE_ONEDNN_OPTS")


@pytest.mark.slow
def test_the_record_states_which_kernels_run_if_a_notebook_sets_the_variable_too_late():
    done = command(sys.executable, "-c", TOO_LATE, env={"TF_ENABLE_ONEDNN_OPTS": "0"})
    ops, recorded = json.loads(done.stdout.splitlines()[-1])
    assert (any("Mkl" in op for op in ops), recorded) == (False, "0")
    assert "has left its fast CPU kernels off" in done.stderr


@pytest.fixture
def machine_with_gpus(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0", "GPU:1"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16))


def fitted(hardware, placement=None):
    """Fits the flags for a single process or, given a `placement`, for one of eight ranks."""
    if not placement:
        return devices.fit_to_machine(hardware)
    return devices.fit_to_machine(
        hardware, rank_count=8, gpu_sharers=placement.gpu_sharers, core_sharers=placement.core_sharers
    )


def pools(*arguments):
    hardware = fitted(*arguments)
    return hardware.num_gpus, hardware.intra_op_parallelism_threads, hardware.inter_op_parallelism_threads


def test_thread_pools_are_limited_only_with_a_gpu(machine_with_gpus, monkeypatch):
    assert pools(Hardware()) == (1, 1, 14)
    assert pools(Hardware(num_gpus=-1)) == (2, 1, 14)
    assert pools(Hardware(num_gpus=0)) == (0, 0, 0)
    assert pools(Hardware(intra_op_parallelism_threads=4)) == (1, 4, 14)
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "6")
    assert pools(Hardware()) == (1, 0, 14)


def test_a_rank_shares_cores_and_gpus_only_with_those_on_its_machine(machine_with_gpus):
    assert pools(Hardware(), RankPlacement(gpu=1, gpu_sharers=2, core_sharers=2)) == (1, 1, 6)
    assert pools(Hardware(num_gpus=0), RankPlacement(gpu=3, gpu_sharers=4, core_sharers=4)) == (0, 4, 4)
    with pytest.raises(UsageError, match="4 ranks want a GPU each, but TensorFlow sees 2"):
        pools(Hardware(), RankPlacement(gpu=0, gpu_sharers=4, core_sharers=4))


def test_mixed_precision_on_a_gpu_is_float16(machine_with_gpus):
    for use_amp in (False, True):
        rewrites = configs.session_config(fitted(Hardware(use_amp=use_amp))).graph_options.rewrite_options
        assert (rewrites.auto_mixed_precision == rewrites.ON) == use_amp
        assert rewrites.auto_mixed_precision_cpu == rewrites.auto_mixed_precision_onednn_bfloat16 == rewrites.DEFAULT


def test_gpu_memory_grows_unless_it_is_limited():
    growing = configs.session_config(Hardware(num_gpus=1), first_gpu=3).gpu_options
    limited = configs.session_config(Hardware(num_gpus=2, memory_limit=2048), first_gpu=0).gpu_options
    assert (growing.allow_growth, growing.visible_device_list) == (True, "3")
    assert (limited.allow_growth, limited.visible_device_list) == (False, "0,1")
    assert [list(device.memory_limit_mb) for device in limited.experimental.virtual_devices] == [[2048], [2048]]
    assert configs.session_config(Hardware(num_gpus=0)).device_count == {"GPU": 0}
