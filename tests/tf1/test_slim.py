"""A script that imports `tf_slim` itself."""

import pytest
from support.command_line import program

WITH_TF_SLIM = """
import tensorflow.compat.v1 as tf
import tf_slim as slim
from tf_slim.nets import resnet_v2

with tf.Graph().as_default(), tf.Session() as session:
    with slim.arg_scope(resnet_v2.resnet_arg_scope()):
        blocks = [resnet_v2.resnet_v2_block("block", 1, 1, 2)]
        logits, _ = resnet_v2.resnet_v2(tf.random.uniform([2, 8, 8, 3]), blocks, 2)
    step = slim.optimize_loss(tf.reduce_mean(logits), tf.train.create_global_step(), 0.1, "Adam")
    session.run(tf.global_variables_initializer())
    session.run(step)
    print(tf.model_variables()[2].op.name, session.run(tf.train.get_global_step()))
"""

WITH_BOTH = """
import tensorflow as tf
import tf_slim

rows = tf.ones([1, 2])
with tf_slim.arg_scope([tf.contrib.layers.fully_connected], num_outputs=3):
    with tf.contrib.slim.arg_scope([tf_slim.fully_connected], biases_initializer=None):
        tf_slim.fully_connected(rows, scope="a"), tf.contrib.slim.fully_connected(rows, scope="b")
print({each.op.name: each.shape.as_list() for each in tf.model_variables()})
"""


def printed_by(source, folder, *options):
    (folder / "script.py").write_text(source)
    return program("run", *options, "script.py", cwd=folder).stdout


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--tf1"]])
def test_a_network_of_tf_slim_trains(options, tmp_path):
    assert printed_by(WITH_TF_SLIM, tmp_path, *options) == "resnet_v2/block/unit_1/bottleneck_v2/preact/gamma 1\n"


@pytest.mark.slow
def test_tf_slim_and_contrib_share_their_argument_scopes(tmp_path):
    assert printed_by(WITH_BOTH, tmp_path, "--tf1") == "{'a/weights': [2, 3], 'b/weights': [2, 3]}\n"
