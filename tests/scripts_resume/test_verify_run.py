"""`verify run`: what it proves, what it finds, and that it leaves real runs alone."""

import signal
import sys
from pathlib import Path

import pytest
from support.command_line import cli, command, contents, refusal, write_weights

from estimator_harness.base.errors import UsageError
from estimator_harness.commands.verification.scripts import comparison
from estimator_harness.commands.verification.scripts.comparison import Run
from estimator_harness.commands.verification.scripts.launches import choose_kills
from estimator_harness.commands.verification.scripts.messages import Kill, Log, Result, Step

SCRIPTS = Path(__file__).with_name("scripts")

TENSORFLOW_WRITES = """
import sys
from estimator_harness.commands.verification.scripts.write_guard import WriteGuard

def refuse(path):
    raise PermissionError(path)

real, scratch = sys.argv[1:]
WriteGuard([scratch], refuse).install()
import tensorflow as tf

def save(path):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(tf.Variable(1.0).initializer)
        tf.compat.v1.train.Saver().save(session, path)

gfile = tf.io.gfile
for write in [
    lambda: gfile.rmtree(real),
    lambda: gfile.remove(f"{real}/checkpoint"),
    lambda: gfile.rename(real, f"{scratch}/moved"),
    lambda: gfile.copy(__file__, f"{real}/copy"),
    lambda: gfile.makedirs(f"{real}/eval"),
    lambda: gfile.GFile(f"{real}/checkpoint", "w").write("new"),
    lambda: tf.io.TFRecordWriter(f"{real}/records"),
    lambda: tf.summary.create_file_writer(real),
    lambda: tf.train.Checkpoint().write(f"{real}/weights"),
    lambda: save(f"{real}/weights"),
]:
    try:
        write()
    except PermissionError:
        print("refused")
gfile.makedirs(real)
gfile.copy(f"{real}/checkpoint", f"{scratch}/copy")
"""


@pytest.fixture
def real_run(run):
    run.mkdir()
    (run / "checkpoint").write_text("precious")
    return run


def script_of(tmp_path, text):
    (path := tmp_path / "train.py").write_text(text)
    return path


def log_of(losses, *, first=0, per_call=100, evaluations=(), results=(), uses_clock=False):
    steps = [Step("model", step, step // per_call, loss) for step, loss in enumerate(losses, start=first)]
    return Log(steps, list(results), list(evaluations), None, None, uses_clock)


def run_of(folder, weight, *logs, exported=1.0):
    (export := folder / "export" / folder.name / "variables").mkdir(parents=True)
    (export.parent / "saved_model.pb").touch()
    write_weights(export / "variables", {"w": exported})
    write_weights(folder / "model" / "model.ckpt-4", {"w": weight})
    return Run(folder, logs or [log_of("abcd")])


@pytest.mark.slow
def test_a_script_with_draws_and_an_epoch_loop_is_proven_to_resume():
    done = cli("verify", "run", "--seed=1", "--verify_steps=60", SCRIPTS / "epoch_loop.py", "--output_dir={dir}")
    assert done.stdout.startswith(
        "The resume is bit-identical: after a SIGTERM in step 19, a SIGKILL in step 36 and a SIGKILL in the evaluation "
        "of step 40, all 15 tensors of step 60 in {dir}/model and 1 evaluation equal the unbroken run's."
    )
    assert done.stdout.endswith("The recorded guarantee is exact.\n")


@pytest.mark.parametrize(
    "line",
    [
        "shutil.rmtree(real, ignore_errors=True)",
        "open(real + '/checkpoint', 'w')",
        "os.rename(real, sys.argv[2] + '/moved')",
        "os.symlink(real, sys.argv[2] + '/link'); os.remove(sys.argv[2] + '/link/checkpoint')",
        "os.system(f'echo cleaning 2>&1 && rm -rf \"{real}\"')",
    ],
)
def test_a_script_is_stopped_before_it_changes_a_real_run(line, real_run, tmp_path):
    script = script_of(tmp_path, f"import os, shutil, sys\nreal = sys.argv[1]\n{line}")
    assert f"about to change {real_run}" in refusal("verify", "run", script, real_run, "{dir}")
    assert contents(real_run) == {"checkpoint": b"precious"}


@pytest.mark.slow
def test_tensorflow_cannot_change_a_real_run_either(real_run, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    done = command(sys.executable, script_of(tmp_path, TENSORFLOW_WRITES), real_run, scratch, env={"TMPDIR": scratch})
    assert done.stdout.split() == ["refused"] * 10
    assert contents(real_run) == {"checkpoint": b"precious"}
    assert (scratch / "copy").read_text() == "precious"


def test_without_a_placeholder_relative_paths_lead_to_the_temporary_folder(real_run, tmp_path):
    (tmp_path / "params.json").write_text("{}")
    lines = ["import shutil", "open('params.json')", f"shutil.rmtree({real_run.name!r}, ignore_errors=True)"]
    script = script_of(tmp_path, "\n".join([*lines, f"open({str(tmp_path / 'cache')!r}, 'w')"]))
    message = refusal("verify", "run", "--copy=params.json", "--writable=cache", script.name, cwd=tmp_path)
    assert "trained no Estimator" in message
    assert contents(real_run) == {"checkpoint": b"precious"}
    assert (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the script"),
        (["--verify_step=3", __file__], "Did you mean --verify_steps?"),
        (["--verify_steps=few", __file__], "--verify_steps=few is not a whole number"),
        (["--copy=missing.json", __file__], "--copy=missing.json does not exist"),
    ],
)
def test_mistakes(words, message):
    assert message in refusal("verify", "run", *words)


def test_kills_fall_between_two_steps_of_one_call_and_in_a_later_evaluation():
    evaluations = [(step, Kill(signal.SIGKILL, "evaluate", "model", step)) for step in (30, 60, 90)]
    kills = choose_kills(log_of("x" * 100, per_call=30, evaluations=evaluations))
    assert [(kill.signal, kill.during, kill.step) for kill in kills] == [
        (signal.SIGTERM, "train", 31),
        (signal.SIGKILL, "train", 61),
        (signal.SIGKILL, "evaluate", 90),
    ]
    with pytest.raises(UsageError, match="no room for two kills"):
        choose_kills(log_of("xyz"))


def test_a_difference_in_weights_or_exports_is_named(tmp_path):
    unbroken = run_of(tmp_path / "1", 1.0)
    assert comparison.first_difference(unbroken, run_of(tmp_path / "2", 1.0)) is None
    assert "in 1 of its tensors; first w" in comparison.first_difference(unbroken, run_of(tmp_path / "3", 1.5))
    exported = run_of(tmp_path / "4", 1.0, exported=2.0)
    assert "export 1 in export differs in w" in comparison.first_difference(unbroken, exported)


def test_only_the_clock_excuses_an_evaluation_that_one_run_lacks():
    def difference(digests, uses_clock=False):
        logs = [
            log_of(
                "", results=[Result("model", "the evaluation", *each) for each in run.items()], uses_clock=uses_clock
            )
            for run in ({2: "a", 4: "b"}, digests)
        ]
        return comparison.results_difference(*(Run(Path(), [log]) for log in logs))

    assert difference({2: "a", 4: "b"}) is difference({4: "b"}, uses_clock=True) is None
    assert difference({4: "b"}) == "only the unbroken run has the evaluation at step 2 of {dir}/model"
    assert "differ in the evaluation at step 4" in difference({4: "c"}, uses_clock=True)


def test_the_cause_depends_on_whether_an_unbroken_run_repeats(tmp_path):
    unbroken = run_of(tmp_path / "1", 1.0)
    killed = run_of(tmp_path / "2", 2.0, log_of("ab"), log_of("cx", first=2))
    cause = comparison.likely_cause(unbroken, run_of(tmp_path / "3", 1.0), killed)
    assert "resumed at step 3 of {dir}/model has another loss at step 4" in cause
    cause = comparison.likely_cause(unbroken, run_of(tmp_path / "4", 3.0, log_of("axyz")), killed)
    assert "does not repeat even without a kill" in cause
    assert "first in the loss of step 2" in cause
