"""`run`, on scripts that know nothing of the harness."""

import json
import shutil
import signal
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits
from support.command_line import SUPPORT, cli, command, history, hparams, program, refusal, saved_steps, weights

SCRIPTS = SUPPORT / "old_scripts"
DIGITS = ["run", "--tf1", SCRIPTS / "tf1_digits.py"]


def results(run):
    return json.loads((run / "results.json").read_text())


def written(folder, text):
    (folder / "script.py").write_text(text)
    return folder / "script.py"


@pytest.fixture(scope="module")
def first_launch(tmp_path_factory):
    run = tmp_path_factory.mktemp("script") / "run"
    return run, program(*DIGITS, f"--output_dir={run}", "--api_token", "hunter2")


def test_a_tf1_script_trains_evaluates_predicts_and_exports(first_launch):
    run, done = first_launch
    assert results(run)["accuracy"] > 0.8
    assert results(run)["steps"] == 60
    assert "cross_entropy = " in done.stderr
    assert {"tower/conv2d/kernel", "tower/rnn/gru_cell/gates/kernel", "logits/bias/Adam"} <= weights(run).keys()
    (export,) = (run / "export" / "final").iterdir()
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(export)).signature_def["serving_default"]
        served = session.run(
            signature.outputs["classes"].name, {signature.inputs["image"].name: load_digits().images[::5] / 16}
        )
    assert served.tolist() == results(run)["predicted"]


@pytest.mark.slow
def test_its_flags_and_argv_are_recorded_and_a_resume_shows_its_changes(first_launch, run):
    shutil.copytree(first_launch[0], run)
    assert hparams(run) == {
        "api_token": "<redacted>",
        "batch_size": 32,
        "do_train": True,
        "filters": ["8"],
        "init_checkpoint": None,
        "learning_rate": 0.01,
        "output_dir": str(first_launch[0]),
        "train_steps": 60,
    }
    done = program(*DIGITS, f"--output_dir={run}", "--train_steps=70")
    assert "Changed from step 60 on: --train_steps: 60 -> 70" in done.stderr
    assert (results(run)["steps"], hparams(run)["train_steps"]) == (10, 70)
    first, second = history(run)
    assert first["argv"] == [str(DIGITS[-1]), f"--output_dir={first_launch[0]}", "--api_token", "<redacted>"]
    assert (second["runner"], second["first_step"], second["guarantee"]) == (["run", "--tf1"], 60, "weights only")
    assert (second["origins"]["train_steps"], second["origins"]["batch_size"]) == ("command line", "default")
    assert second["code"]["workload_file"]["name"] == "tf1_digits.py"
    assert (list(second["code"]["files"]), second["code"]["changes"]) == (["tf1_digits.py", "tf1_network.py"], [])
    assert [(end["ended"], end["last_step"]) for end in history(run, "end")] == [("finished", 60), ("finished", 70)]
    assert "--train_steps: 60 -> 70" in cli("audit", "show", run, env={"COLUMNS": "200"}).stdout


@pytest.mark.slow
def test_a_resume_that_leaves_a_flag_off_is_stopped_before_any_step(first_launch, run):
    shutil.copytree(first_launch[0], run)
    program(*DIGITS, f"--output_dir={run}", "--train_steps=61", "--learning_rate=0.0001")
    done = program(*DIGITS, f"--output_dir={run}", "--train_steps=62", status=2)
    assert "trained with --learning_rate=0.0001, which this launch leaves off" in done.stderr
    assert (len(history(run)), list(run.glob("model.ckpt-62*"))) == (2, [])


@pytest.mark.slow
def test_a_warm_start(first_launch, run):
    program(*DIGITS, f"--output_dir={run}", f"--init_checkpoint={first_launch[0]}", "--train_steps=61")
    np.testing.assert_array_equal(
        weights(run / "model.ckpt-60")["logits/kernel"], weights(first_launch[0])["logits/kernel"]
    )


@pytest.mark.slow
def test_canned_keras_and_tpu_estimators_train_on_the_cpu(run):
    done = program("run", SCRIPTS / "canned_flowers.py", f"--work_dir={run}", "--hidden=32", "--hidden=16")
    accuracies = json.loads(done.stdout)
    assert accuracies.keys() == {"dnn", "linear", "keras", "tpu"}
    for name, accuracy in accuracies.items():
        assert accuracy > 0.85, name
        assert hparams(run / name) == {"hidden": [32, 16], "work_dir": str(run)}
        assert saved_steps(run / name) == [0, 400]
    assert list(run.glob("export/*/saved_model.pb"))


ABOUT_ITSELF = """
import atexit, os, sys
import __main__
print(__name__, __main__.__file__, __spec__, sys.argv, sys.path, "tensorflow" in sys.modules, input())
print(sorted(name for name in os.environ if name.startswith("TF_") and name != "TF_USE_LEGACY_KERAS"))
atexit.register(print, "at exit")
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("", 0),
        ("sys.exit(7)", 7),
        ("sys.exit('no luck')", 1),
        ("1 / 0", 1),
        ("def broken(:", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
        ("os.kill(os.getpid(), 15)", -signal.SIGTERM),
    ],
)
def test_all_is_as_under_python(tmp_path, ending, status):
    written(tmp_path, ABOUT_ITSELF + ending)
    words, options = ["script.py", "--help", "a b", "--tf1"], {"status": status, "cwd": tmp_path, "input": "typed\n"}
    ours, pythons = program("run", *words, **options), command(sys.executable, *words, **options)
    assert (ours.stdout, ours.stderr) == (pythons.stdout, pythons.stderr)


def test_a_module_runs_too_and_the_user_s_sitecustomize_stays(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    written(tmp_path, "print(__name__)")
    done = program("run", "-m", "script", env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout.split() == ["customized", "customized", "__main__"]


SMALL_ESTIMATOR = """
import json, os, pathlib, subprocess, sys
import tensorflow as tf
from absl import flags
from estimator_harness import config_utils
flags.DEFINE_string("model_dir", None, "")
flags.FLAGS(sys.argv)
top = pathlib.Path(flags.FLAGS.model_dir)

def model_fn(features, mode):
    loss = tf.square(tf.compat.v1.get_variable("w", []) - features)
    step = tf.compat.v1.train.GradientDescentOptimizer(0.1).minimize(loss, tf.compat.v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

def train(folder, value=1.0):
    for steps in (2, 4):
        tf.estimator.Estimator(model_fn, folder).train(lambda: tf.constant(value), max_steps=steps)

config_utils.dump_hparam()
train(top)
(top / "own").mkdir()
(top / "own" / "hparams.json").write_text('{"layers": 3}')
train(top / "own")
(top / "broken").mkdir()
(top / "broken" / "history.jsonl").mkdir()
train(top / "broken")
tf.estimator.Estimator(model_fn, top / "evaluated").evaluate(lambda: tf.constant(1.0), steps=1)
try:
    train(top / "diverged", float("nan"))
except tf.estimator.NanLossDuringTrainingError:
    sys.exit(3)
"""


@pytest.mark.slow
def test_the_record_never_gets_in_the_script_s_way(tmp_path, run):
    done = program("run", written(tmp_path, SMALL_ESTIMATOR), f"--model_dir={run}", status=3)
    assert (len(history(run)), history(run, "end")[0]["last_step"]) == (1, 4)
    assert hparams(run / "own") == {"layers": 3}
    assert history(run / "own")[0]["flags"] == {"model_dir": str(run)}
    assert saved_steps(run / "broken")[-1] == 4
    assert f"not fully recorded in {run / 'broken'}" in done.stderr
    assert not (run / "evaluated" / "hparams.json").exists()
    (end,) = history(run / "diverged", "end")
    assert (end["ended"], end["error"]) == ("failed", "NanLossDuringTrainingError")


SWEEP = (
    SMALL_ESTIMATOR.partition("config_utils.dump_hparam()")[0]
    + """
import shutil, numpy
flags.DEFINE_float("rate", 0.5, "")
flags.DEFINE_alias("lr", "rate")
flags.DEFINE_list("sizes", [1], "")
flags.DEFINE_list("means", None, "")
flags.FLAGS.sizes, flags.FLAGS.means = [[1, 2], None], numpy.array([0.5, 1])
for flags.FLAGS.rate in numpy.array([1, 2], "float32"):
    shutil.rmtree(top / "emptied", ignore_errors=True)
    train(top / "emptied")
    tf.estimator.Estimator(model_fn, top / "phases").train(lambda: tf.constant(1.0), steps=2)
sys.exit("The accuracy is too low.")
"""
)


@pytest.mark.slow
def test_each_phase_of_a_sweep_is_a_launch(tmp_path, run):
    program("run", written(tmp_path, SWEEP), f"--model_dir={run}", status=1)
    assert hparams(run / "emptied") == {"means": [0.5, 1], "model_dir": str(run), "rate": 2, "sizes": [[1, 2], None]}
    assert [(start["launch"], start["flags"]["rate"]) for start in history(run / "emptied")] == [(1, 2)]
    assert [(start["first_step"], start["flags"]["rate"]) for start in history(run / "phases")] == [(0, 1), (2, 2)]
    ends = [(end["ended"], end["last_step"]) for end in history(run / "phases", "end")]
    assert ends == [("finished", 2), ("failed", 4)]


def test_audit_shows_the_command_which_alone_tells_argparse_s_flags(first_launch, run):
    shutil.copytree(first_launch[0], run)
    (run / "history.jsonl").write_text((run / "history.jsonl").read_text().replace('"--api_token"', '"--depth=9"'))
    assert "tf1_digits.py --output_dir=" in cli("audit", "show", run).stdout
    first, second = json.loads(cli("audit", "diff", first_launch[0], run, "--json").stdout)["command"]["argv"]
    assert ("--depth=9" in first, "--depth=9" in second) == (False, True)


@pytest.mark.slow
def test_a_child_process_has_the_estimator_too_and_tf1_names_get_a_hint(tmp_path):
    child = "import tensorflow as tf; print(tf.estimator.ModeKeys.EVAL, flush=True); tf.train.AdamOptimizer"
    script = written(tmp_path, f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-c', {child!r}]))")
    done = program("run", script, status=1)
    assert done.stdout == "eval\n"
    assert "`run --tf1` makes" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "Name the script"), (["absent.py"], "There is no file absent.py"), (["--tf2", "x.py"], "only --tf1")],
)
def test_mistakes(words, message):
    assert message in refusal("run", *words)
