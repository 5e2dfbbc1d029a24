"""`run` prints what the script says and what is wrong with it, each once, and nothing else."""

import pytest
from support.command_line import program

SCRIPT = """
import logging, warnings
import tensorflow as tf

def model_fn(features, mode, params):
    cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.GRUCell(2)])
    outputs, _ = tf.nn.dynamic_rnn(cell, features, dtype=tf.float32)
    loss = tf.to_float(tf.reduce_sum(tf.layers.dense(tf.nn.dropout(outputs, keep_prob=0.5), 1)))
    step = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

def main(_):
    tf.logging.set_verbosity(tf.logging.WARN)
    tf.data.Options().experimental_threading.max_intra_op_parallelism = 1
    digit = "\\d"
    tf.estimator.Estimator(model_fn, "run").train(lambda: tf.ones([1, 2, 2]), steps=2)
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.logging.info("under absl")
    tf.logging.warning("--old_flag is deprecated")
    warnings.warn("the script's own warning")
    logging.basicConfig(format="its format: %(message)s", force=True)
    logging.root.addHandler(logging.FileHandler("log.txt"))
    tf.logging.info("under its own handlers")
    with tf.Session() as session:
        session.run(tf.Print(0, [7], "printed by the graph"))

tf.app.run()
"""


@pytest.mark.slow
def test_notices_are_dropped_and_no_line_is_doubled(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    real_warning, guarantee, *lines = program("run", "--tf1", "--seed=1", "script.py", cwd=tmp_path).stderr.splitlines()
    assert "params are not passed to Estimator" in real_warning
    assert guarantee.startswith("Starting with seed 1.")
    assert [line.partition("UserWarning: ")[2] or line for line in lines] == [
        "INFO:tensorflow:under absl",
        "WARNING:tensorflow:--old_flag is deprecated",
        "the script's own warning",
        """  warnings.warn("the script's own warning")""",
        "its format: under its own handlers",
        "printed by the graph[7]",
    ]
    assert (tmp_path / "log.txt").read_text() == "under its own handlers\n"
