import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf
from support.command_line import command, hparams, saved_steps
from tensorflow.python.ops import weights_broadcast_ops

from estimator_harness import UsageError, config_utils

v1 = tf.compat.v1


def flags(**changes):
    values = {
        "inter_op_parallelism_threads": 2,
        "intra_op_parallelism_threads": 1,
        "num_gpus": 0,
        "all_reduce_alg": None,
        "keep_checkpoint_max": 7,
        "save_checkpoints_epochs": 0.5,
        "batch_size": 5,
        "train_epochs": 10,
        "ratio_fine_eval": 1.0,
    }
    return SimpleNamespace(**{**values, **changes})


def train(folder, steps):
    def model_fn(features, mode):
        loss = tf.square(v1.get_variable("w", []) - tf.reduce_mean(features))
        train_op = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    config = config_utils.get_run_config(flags(), None, config_utils.get_session_config(flags()), 32)
    estimator = tf.estimator.Estimator(model_fn, str(folder), config)
    estimator.train(lambda: tf.data.Dataset.from_tensors([1.0]).repeat(), max_steps=steps)


def test_session_config():
    plain = config_utils.get_session_config(flags())
    fast = config_utils.get_session_config(flags(use_xla=True, use_amp=True))
    assert plain.allow_soft_placement
    assert (plain.inter_op_parallelism_threads, plain.intra_op_parallelism_threads) == (2, 1)
    for config, is_on in ((plain, False), (fast, True)):
        options = config.graph_options
        assert options.optimizer_options.cpu_global_jit == is_on
        assert (options.optimizer_options.global_jit_level == v1.OptimizerOptions.ON_1) == is_on
        assert (options.rewrite_options.auto_mixed_precision == options.rewrite_options.ON) == is_on


def test_a_stock_estimator_trains_and_saves_with_the_run_config(tmp_path):
    train(tmp_path, steps=7)
    assert saved_steps(tmp_path) == [0, 3, 6, 7]


def test_the_run_config_asks_flags_core_for_the_gpus():
    core = SimpleNamespace(get_num_gpus=lambda flags_obj: 1)
    config = config_utils.get_run_config(flags(save_checkpoints_epochs=0.01), core, v1.ConfigProto(), 32)
    assert config.train_distribute.extended.worker_devices[0].endswith("GPU:0")
    assert (config.keep_checkpoint_max, config.save_checkpoints_steps, config.save_checkpoints_secs) == (7, 1, None)


def test_several_gpus_are_mirrored():
    config = config_utils.get_run_config(flags(num_gpus=2, all_reduce_alg="hierarchical_copy"), None, None, 32)
    assert config.train_distribute.num_replicas_in_sync == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"batch_size": 64}, r"64 .* 32"),
        ({"all_reduce_alg": "ring"}, "nccl"),
        ({"save_checkpoints_epochs": 0}, "never saves"),
    ],
)
def test_run_config_mistakes(changes, message):
    with pytest.raises(UsageError, match=message):
        config_utils.get_run_config(flags(**changes), None, v1.ConfigProto(), 32)


def test_the_epoch_schedule_resumes_inside_a_cycle(tmp_path):
    def remaining(**changes):
        return config_utils.get_epoch_schedule(flags(model_dir=tmp_path, **changes), [4, 4, 2], {"train": 32})

    assert remaining() == [4, 4, 2]
    assert remaining(ratio_fine_eval=0.7) == [4, 1, 1, 1, 1, 1, 1]
    train(tmp_path, steps=31)  # Five epochs of six steps, and one step more.
    assert remaining() == [3, 2]
    assert remaining(ratio_fine_eval=0.7) == [1] * 5
    assert remaining(batch_size=16) == []


OWN_SCRIPT = """
import enum
from absl import app, flags
from estimator_harness import config_utils
flags.DEFINE_string("model_dir", None, "", short_name="md")
flags.DEFINE_list("rates", [1, 0.1], "")
flags.DEFINE_list("names", ["a"], "")
flags.DEFINE_float("limit", float("inf"), "")
flags.DEFINE_enum_class("colour", "RED", enum.Enum("Colour", "RED BLUE"), "")
app.run(lambda argv: config_utils.dump_hparam())
"""


@pytest.mark.slow
def test_dump_hparam_records_the_script_s_flags_and_no_library_s(tmp_path, run):
    (tmp_path / "train.py").write_text(OWN_SCRIPT)
    command(sys.executable, tmp_path / "train.py", f"--md={run}", "--rates=0.9,0.7", "--names=1,é", "--colour=blue")
    expected = {"colour": "BLUE", "limit": "inf", "model_dir": str(run), "names": ["1", "é"], "rates": [0.9, 0.7]}
    assert list(hparams(run).items()) == list(expected.items())


def ops_of_weighted_loss(values_shape, weights_shape):
    with tf.Graph().as_default() as graph:
        v1.losses.compute_weighted_loss(
            v1.placeholder(tf.float32, values_shape), v1.placeholder(tf.float32, weights_shape)
        )
    definition = graph.as_graph_def()
    return {
        node.op for nodes in (definition.node, *(f.node_def for f in definition.library.function)) for node in nodes
    }


def has_run_time_check():
    return "DenseToDenseSetOperation" in ops_of_weighted_loss([None], [None])


def test_the_patch_is_idempotent_and_can_be_undone():
    original = weights_broadcast_ops.assert_broadcastable
    assert has_run_time_check()
    config_utils.monkey_patch_assert_broadcastable()
    patch = config_utils._monkey_patch_org_assert_broadcastable()
    with config_utils.monkey_patch_assert_broadcastable():
        assert weights_broadcast_ops.org_assert_broadcastable is original
    assert not has_run_time_check()
    patch.undo()
    assert weights_broadcast_ops.assert_broadcastable is original
    with config_utils.monkey_patch_assert_broadcastable():
        assert not has_run_time_check()
    assert has_run_time_check()


@pytest.mark.parametrize(
    ("values", "weights"),
    [
        ([4], [4, 1]),
        ([4, 1], [4]),
        ([3, 3], [3]),
        ([4, 1], [4, 3]),
        ([1], [4]),
        ([None], [None, 1]),
        ([None, 1], [None, 3]),
    ],
)
def test_the_patch_keeps_the_static_checks(values, weights):
    with config_utils.monkey_patch_assert_broadcastable(), pytest.raises(ValueError, match="can not be broadcast"):
        ops_of_weighted_loss(values, weights)


@pytest.mark.parametrize(("values", "weights"), [([4, 3], []), ([4, 3], [4, 1]), ([None, 3], [4, 3]), ([4], None)])
def test_the_patch_admits_what_can_broadcast(values, weights):
    with config_utils.monkey_patch_assert_broadcastable():
        assert "Assert" not in ops_of_weighted_loss(values, weights)
