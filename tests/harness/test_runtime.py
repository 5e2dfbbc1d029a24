import json
import os
import platform
import sys

import pytest
import tensorflow as tf
from as_a_user import command

from estimator_harness import UsageError
from estimator_harness.options.common import Hardware
from estimator_harness.runtime import configs, devices

FIRST_CONVOLUTION = """
import json, os
from estimator_harness import main
main(["--version"])
import tensorflow.compat.v1 as tf
with tf.Graph().as_default(), tf.Session() as session:
    x, trace = tf.placeholder(tf.float32, [1, 4, 4, 8]), tf.RunMetadata()
    options = tf.RunOptions(output_partition_graphs=True)
    session.run(tf.nn.conv2d(x, tf.ones([3, 3, 8, 8]), 1, "SAME"), {x: [[[[0] * 8] * 4] * 4]}, options, trace)
print(json.dumps([[node.op for node in trace.partition_graphs[0].node], os.environ["TF_GPU_THREAD_MODE"]]))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="oneDNN is turned on only for x86")
@pytest.mark.parametrize("env", [{}, {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_GPU_THREAD_MODE": "global"}])
def test_fast_kernels_are_on_and_the_user_s_variables_win(env):
    ops, thread_mode = json.loads(command(sys.executable, "-c", FIRST_CONVOLUTION, env=env).stdout.splitlines()[-1])
    assert any("Mkl" in op for op in ops) == (not env)
    assert thread_mode == ("global" if env else "gpu_private")


@pytest.fixture
def machine_with_gpus(monkeypatch):
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["GPU:0", "GPU:1"])
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16))


def pools(hardware):
    return hardware.num_gpus, hardware.intra_op_parallelism_threads, hardware.inter_op_parallelism_threads


def test_threads_are_narrowed_only_beside_a_gpu(machine_with_gpus, monkeypatch):
    assert pools(devices.fit_to_machine(Hardware(), processes=1)) == (1, 1, 14)
    assert pools(devices.fit_to_machine(Hardware(num_gpus=0), processes=1)) == (0, 0, 0)
    assert pools(devices.fit_to_machine(Hardware(intra_op_parallelism_threads=4), processes=8)) == (1, 4, 2)
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "6")
    assert pools(devices.fit_to_machine(Hardware(), processes=1)) == (1, 0, 14)
    with pytest.raises(UsageError, match="several GPUs are not supported yet"):
        devices.fit_to_machine(Hardware(num_gpus=-1), processes=1)


def test_gpu_memory_grows_unless_it_is_limited():
    growing = configs.session_config(Hardware(num_gpus=1), local_rank=3).gpu_options
    limited = configs.session_config(Hardware(num_gpus=1, memory_limit=2048), local_rank=0).gpu_options
    assert (growing.allow_growth, growing.visible_device_list) == (True, "3")
    assert not limited.allow_growth
    assert [list(device.memory_limit_mb) for device in limited.experimental.virtual_devices] == [[2048]]
    assert configs.session_config(Hardware(num_gpus=0)).device_count == {"GPU": 0}
