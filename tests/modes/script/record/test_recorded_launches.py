"""The record of whole launches under `run`."""

import json
import shlex
import signal

import pytest
from support.command_line import history, hparams, program

SCRIPT = """
import argparse, os, signal, sys
import tensorflow as tf
from absl import flags
from estimator_harness import config_utils

flags.DEFINE_string("model_dir", "run", "")
flags.FLAGS(sys.argv[:1])
parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, default=0.1)
arguments = parser.parse_args()
config_utils.dump_hparam()

class Crash(tf.estimator.SessionRunHook):
    def end(self, session):
        if os.environ.get("CRASH"):
            os.kill(os.getpid(), signal.SIGKILL)

def model_fn(features, mode, params):
    loss = params["scale"] * tf.square(tf.compat.v1.get_variable("w", initializer=0.0) - features)
    optimizer = tf.compat.v1.train.GradientDescentOptimizer(arguments.rate)
    step = optimizer.minimize(loss, tf.compat.v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

def input_fn():
    return tf.data.TextLineDataset("data.txt").map(tf.strings.to_number).repeat()

for scale, hooks in (1, []), (2, [Crash()]):
    tf.estimator.Estimator(model_fn, "run", params={"scale": scale}).train(input_fn, hooks, steps=3)
"""


@pytest.mark.slow
def test_the_command_in_a_refusal_continues_the_run_exactly(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "data.txt").write_text("1\n2\n")
    run = tmp_path / "run"
    program("run", "train.py", "--rate=0.2", cwd=tmp_path, env={"CRASH": "1"}, status=-signal.SIGKILL)
    before = {name: (run / name).read_bytes() for name in ("history.jsonl", "hparams.json")}

    refused = program("run", "train.py", cwd=tmp_path, status=2)
    assert {name: (run / name).read_bytes() for name in before} == before
    words = shlex.split(refused.stderr.splitlines()[-1])
    program(*words[words.index("run") :], cwd=tmp_path)

    assert hparams(run) == {"model_dir": "run", "rate": 0.2, "scale": 2}
    launches = [(start["launch"], start["flags"]["scale"], start["guarantee"]) for start in history(run)]
    assert launches == [(1, 1, None), (2, 2, None), (3, 2, "exact")]
    shown = json.loads(program("audit", "show", run, "--json").stdout)
    assert (shown["status"], shown["step"], list(shown["data"])) == ("finished", 6, ["train files"])
