"""`run`, on scripts that know nothing of the harness."""

import json
import signal
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn.datasets import load_digits
from support.command_line import SUPPORT, cli, command, hparams, program, refusal, saved_steps, weights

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
        assert (hparams(run / name)["hidden"], hparams(run / name)["work_dir"]) == ([32, 16], str(run))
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
        ("os.kill(os.getpid(), 1)", -signal.SIGHUP),
    ],
)
def test_all_is_as_under_python(tmp_path, ending, status):
    written(tmp_path, ABOUT_ITSELF + ending)
    words, options = ["script.py", "--help", "a b", "--tf1"], {"status": status, "cwd": tmp_path, "input": "typed\n"}
    ours, pythons = program("run", *words, **options), command(sys.executable, *words, **options)
    assert (ours.stdout, ours.stderr) == (pythons.stdout, pythons.stderr)


def test_sigterm_outside_training_ends_the_script_at_once_with_status_75(tmp_path):
    script = written(tmp_path, "import os\ntry:\n    os.kill(os.getpid(), 15)\nfinally:\n    print('went on')")
    done = program("run", script, status=75)
    assert (done.stdout, done.stderr.partition(".")[0]) == ("", "Stopped by SIGTERM with nothing left to save")


def test_a_module_runs_too_and_the_user_s_sitecustomize_stays(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    written(tmp_path, "print(__name__)")
    done = program("run", "-m", "script", env={"PYTHONPATH": str(tmp_path)})
    assert done.stdout.split() == ["customized", "customized", "__main__"]


@pytest.mark.slow
def test_a_child_process_has_the_estimator_too_and_tf1_names_get_a_hint(tmp_path):
    child = "import tensorflow as tf; print(tf.estimator.ModeKeys.EVAL, flush=True); tf.train.AdamOptimizer"
    script = written(tmp_path, f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-c', {child!r}]))")
    done = program("run", script, status=1)
    assert done.stdout == "eval\n"
    assert "`run --tf1` makes" in done.stderr.splitlines()[-1]


DRAWS = """
import json, multiprocessing, random, sys
import numpy as np

def draw():
    return [random.random(), np.random.default_rng().random(), np.random.rand(), hash("word")]

def report():
    print(json.dumps(draw()), flush=True)

if __name__ == "__main__":
    report()
    for method in sys.argv[1:]:
        child = multiprocessing.get_context(method).Process(target=report)
        child.start()
        child.join()
"""


def draws(script, *options, children=(), **named):
    return [json.loads(line) for line in program("run", *options, script, *children, **named).stdout.splitlines()]


@pytest.mark.slow
def test_a_seed_repeats_the_draws_of_the_script_and_of_its_workers_which_differ_as_under_python(tmp_path):
    script, children = written(tmp_path, DRAWS), ("fork", "fork", "spawn", "spawn")
    first = draws(script, "--seed=1", children=children)
    assert draws(script, "--allow_changes", "--seed", "1", children=children) == first
    # Forked children inherit NumPy's global generator, and all children share the hashes.
    assert [len(set(column)) for column in zip(*first, strict=True)] == [5, 5, 4, 1]
    assert not set(first[0]) & set(draws(script)[0])


@pytest.mark.slow
def test_ranks_share_the_hashes_but_not_the_draws(tmp_path):
    script, ranks = written(tmp_path, DRAWS), [{"HOROVOD_SIZE": "2", "HOROVOD_RANK": rank} for rank in "01"]
    (first,), (second,) = (draws(script, "--seed=1", env=rank) for rank in ranks)
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, False, False, True]


RESTARTS = """
import atexit, os, sys
from estimator_harness.modes.script.process.restart import restart
print(os.getpid(), hash("word"), os.getcwd(), sys.argv, input(), os.environ.get("CHANGED"))
atexit.register(print, "at exit")
if "AGAIN" not in os.environ:
    os.environ["CHANGED"], sys.argv[1:] = "yes", []
    os.chdir("/")
    restart(AGAIN="yes")
"""


def test_a_restart_is_the_same_start(tmp_path):
    written(tmp_path, RESTARTS)
    (tmp_path / "typed").write_text("first\nsecond\n")
    with (tmp_path / "typed").open() as typed:
        first, *rest = program("run", "script.py", "a b", cwd=tmp_path, stdin=typed).stdout.splitlines()
    assert rest == [first, "at exit"]


STOCK = """
import random, sys
print(random.random())
import tensorflow as tf

def model_fn(mode, features):
    return tf.estimator.EstimatorSpec(mode, loss=features, train_op=tf.compat.v1.train.get_global_step().assign_add(1))

tf.estimator.Estimator(model_fn, sys.argv[1]).train(lambda: tf.constant(1.0), steps=2)
"""


@pytest.mark.slow
def test_plain_seeds_and_records_nothing(tmp_path, run):
    first = program("run", "--plain", written(tmp_path, STOCK), run).stdout
    assert saved_steps(run) == [0, 2]
    assert all(path.name.startswith(("model.ckpt", "checkpoint", "graph", "events")) for path in run.iterdir())
    assert program("run", "--plain", written(tmp_path, STOCK.partition("import tensorflow")[0])).stdout != first


def test_help_may_follow_other_options():
    assert "--allow_changes  Continues" in cli("run", "--seed", "1", "--help").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the script"),
        (["--tf1", "-m"], "Name the script"),
        (["absent.py"], "There is no file absent.py"),
        (["--tf2", "x.py"], "--tf2 is not an option of run. Did you mean --tf1?"),
        (["--seed", "x.py"], "--seed=x.py is not a whole number"),
        (["--seed=-1", "x.py"], "--seed=-1 is not a whole number from 0"),
        (["--plain=false", "x.py"], "--plain takes no value"),
        (["--seed=1", "--plain", "x.py"], "--seed has no effect with --plain"),
    ],
)
def test_mistakes(words, message):
    assert message in refusal("run", *words)
