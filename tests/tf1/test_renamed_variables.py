"""A run whose Keras variables have TensorFlow 2's names goes on under `--tf1`, which gives them those of 1.15."""

import json

import pytest
from support.command_line import program, weights

from estimator_harness.tf1.patches.renamed_variables import stored_names

SCRIPT = """
import json, sys
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
layers = tf.keras.layers

class VGG16(layers.Dense):
    pass

def model_fn(features, mode):
    x = layers.Bidirectional(layers.GRU(2, return_sequences=True))(features)
    x = layers.RNN([layers.SimpleRNNCell(4) for _ in range(3)], return_sequences=True)(x)
    loss = tf.reduce_sum(tf.square(VGG16(1)(layers.LSTM(2)(x)) - 1))
    update = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)

def input_fn():
    return tf.constant(np.arange(6).reshape(1, 3, 2), tf.float32)

estimator = tf.estimator.Estimator(model_fn, "run")
if not estimator.latest_checkpoint():
    estimator.train(input_fn, steps=1)
print(json.dumps(float(estimator.evaluate(input_fn, steps=1)["loss"])))
if sys.argv[1:]:
    estimator.train(input_fn, steps=1)
"""


@pytest.mark.slow
def test_such_a_run_evaluates_to_the_same_loss_and_trains_on(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    before = json.loads(program("run", "script.py", cwd=tmp_path).stdout)
    assert {"lstm/lstm_cell/kernel/Adam_1", "vgg16/bias"} <= weights(tmp_path / "run").keys()
    after = json.loads(program("run", "--tf1", "script.py", "go on", cwd=tmp_path).stdout)
    assert after == pytest.approx(before, abs=1e-6)
    saved = weights(tmp_path / "run")
    assert {"lstm/kernel/Adam_1", "vg_g16/bias"} <= saved.keys()
    assert saved["global_step"] == 2


def test_a_stack_s_cells_are_matched_in_their_order():
    stored = [f"rnn/stacked_rnn_cells/gru_cell_{number}/bias/Adam_1" for number in (9, 10, 11)]
    wanted = [f"rnn/bias{suffix}/Adam_1" for suffix in ("", "_1", "_2")]
    assert stored_names(set(wanted), set(stored)) == dict(zip(wanted, stored, strict=True))


@pytest.mark.parametrize(
    ("wanted", "stored"),
    [
        (["dense/kernel"], ["dense_1/kernel"]),
        (["my_layer/kernel"], ["mylayer/kernel"]),
        (["rnn/lstm_cell/kernel"], ["rnn/basic_lstm_cell/kernel"]),
        (["dense/kernel_1"], ["dense/kernel"]),
        (["lstm/kernel", "logits/kernel"], ["lstm/lstm_cell/kernel"]),
        (["rnn/kernel"], ["rnn/gru_cell/kernel", "rnn/gru_cell_1/kernel"]),
    ],
)
def test_any_other_missing_variable_stays_an_error(wanted, stored):
    assert stored_names(set(wanted), set(stored)) == {}
