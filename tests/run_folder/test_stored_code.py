"""The code that a run stores, what a resume says about it, and how `audit` gives it back."""

import hashlib
import json
import shutil
import signal

import pytest
from released.archives import unpack
from support.command_line import cli, contents, differing_weights, history, made_once, refusal, toy

from estimator_harness.run_folder import clean, previous
from estimator_harness.run_folder.code.package_digests import digest_of_package

SECRET = "hunter2-xyz"
WORK = """
import functools, os, pathlib, runpy, signal, sys
import estimator_harness as harness
import network

HERE = pathlib.Path(__file__).parent
SCALE = runpy.run_path(str(HERE / "configs" / "small.py"))["SCALE"]
API_KEY = "hunter2-xyz"

class Length(harness.Flags):
    "Length"
    steps: int = harness.flag(2)

def load(index, key):
    import tensorflow as tf
    import labels
    return tf.cast(index, tf.float32), labels.of(tf.cast(index, tf.float32))

class Log(harness.Log):
    def end(self):
        if "EDIT" in os.environ:
            (HERE / "late.py").write_text(os.environ["EDIT"])
        import late
        if "DIE" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)

def build():
    if "EXTRA" in os.environ:
        import extra
    return harness.Workload(
        name="work", flags=[Length], model_fn=functools.partial(network.model_fn, scale=SCALE), log=Log,
        data=lambda flags: harness.Data(train=harness.IndexedSource(4, load), batch_size=2),
        schedule=lambda flags, data: harness.Schedule(flags.steps),
    )
"""
NETWORK = """
def model_fn(features, labels, mode, config, scale):
    import tensorflow.compat.v1 as tf
    config.session_config.graph_options.rewrite_options.disable_meta_optimizer = True
    loss = scale * tf.reduce_mean((tf.get_variable("w", initializer=2.0) * features - labels) ** 2)
    step = tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)
"""
FILES = {
    "work.py": WORK,
    "network.py": NETWORK,
    "configs/small.py": "SCALE = 0.5\n",
    "labels.py": 'token = "[CLS]"\r\ndef of(x):\r\n    return x\r\n',
    "late.py": "LATE = 1\n",
}
FLIPPED = "def of(x):\n    return -x  # <script>\x1b[2J\n"


def launch(lab, steps, status=0, **variables):
    words = [lab / "work.py", f"--model_dir={lab / 'run'}", "--seed=0", f"--steps={steps}"]
    return cli(*words, status=status, env=variables, cwd=lab.parent).stderr


def audit(*words):
    return json.loads(cli("audit", *words, "--json").stdout)


def first_launch(lab):
    for name, text in {**FILES, "extra.py": "", "unused.py": "UNUSED = 1\n", "data.csv": "1,2\n"}.items():
        (lab / name).parent.mkdir(exist_ok=True)
        (lab / name).write_bytes(text.encode())
    (lab / "network.py").chmod(0o600)
    launch(lab, 2, status=-signal.SIGKILL, DIE="1")
    return lab


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """A project with a run of two steps, which was killed right after its last import."""
    return made_once(tmp_path_factory, "lab", first_launch)


@pytest.fixture
def lab(begun, tmp_path):
    return shutil.copytree(begun, tmp_path / "moved lab")


@pytest.fixture(scope="module")
def edited(begun, tmp_path_factory):
    """That project after a resume to step 4 with flipped labels, and what the resume said."""

    def resume(folder):
        lab = shutil.copytree(begun, folder / "lab")
        (lab / "labels.py").write_text(FLIPPED)
        return lab, launch(lab, 4)

    return made_once(tmp_path_factory, "edited lab", resume)


def test_the_imported_files_are_stored_and_nothing_else(begun):
    (start,), (later,) = history(begun / "run"), history(begun / "run", "code")
    files = start["code"]["files"] | later["files"]
    assert list(later["files"]) == ["late.py"]
    assert {name: files[name]["sha256"] for name in FILES} == {
        name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()
    }
    assert files.keys() - {"support/__init__.py", "support/command_line.py"} == FILES.keys()
    assert start["code"]["workload_file"]["name"] == "network.py"
    assert SECRET.encode() not in b"".join(contents(begun / "run").values())
    assert (begun / "run" / "stored_code" / files["network.py"]["copy"]).stat().st_mode & 0o777 == 0o600


def test_a_move_is_no_change_and_a_further_import_adds_one_file(lab):
    stored = contents(lab / "run" / "stored_code")
    assert "Guarantee: exact" in launch(lab, 4)
    (lab / "extra.py").touch()
    assert "the code has changed (extra.py was added)" in launch(lab, 6, EXTRA="1")
    assert contents(lab / "run" / "stored_code") == {**stored, hashlib.sha256(b"").hexdigest(): b""}


def test_an_edit_is_named_and_recorded(edited):
    lab, said = edited
    assert "Guarantee: same data, because the code has changed (labels.py was edited)" in said
    assert [(each["kind"], each["name"]) for each in history(lab / "run")[1]["code"]["changes"]] == [
        ("edited", "labels.py")
    ]


def test_a_file_that_is_imported_after_the_guarantee_is_compared_with_the_disk(lab):
    (lab / "late.py").write_text("LATE = 22\n")
    before = contents(lab / "run")
    done = cli(lab / "work.py", f"--model_dir={lab / 'run'}", "--steps=4", "--dry_run")
    assert "same data, because the code has changed (late.py was edited)" in done.stdout
    assert contents(lab / "run") == before


def test_an_edit_between_the_guarantee_and_the_import_takes_exact_back(lab):
    assert "The code has changed during this launch (late.py was edited)" in launch(lab, 4, EDIT="LATE = 333\n")
    second = audit("show", lab / "run")["launches"][1]
    assert second["guarantee"] == "same data"
    assert "+LATE = 333" in second["code_changes"][0]["diff"]


def test_other_code_of_the_harness_is_not_exact(lab):
    digest = history(lab / "run")[0]["code"]["packages"]["estimator_harness"]
    (lab / "run" / "history.jsonl").write_text((lab / "run" / "history.jsonl").read_text().replace(digest, "0" * 64))
    assert "same data, because the code has changed (the package estimator_harness has" in launch(lab, 4)


def test_the_digest_of_the_harness_covers_what_can_affect_a_step(tmp_path):
    def digest(place, **texts):
        for name, folder in {"inputs": "inputs", "audit": "commands/audit", "command": "commands"}.items():
            (tmp_path / place / "estimator_harness" / folder).mkdir(parents=True, exist_ok=True)
            (tmp_path / place / "estimator_harness" / folder / "x.py").write_text(texts.get(name, ""))
        return digest_of_package(tmp_path / place / "estimator_harness")

    assert digest("here") == digest("site-packages", audit="A = 1") != digest("other", inputs="A = 1")
    assert digest("before") != digest("after", command="A = 1")


def test_a_built_in_workload_has_a_digest_and_no_stored_code(finished):
    code = history(finished[0])[0]["code"]
    assert (code["files"], set(code["packages"])) == ({}, {"estimator_harness", "resnet_like"})


def test_a_record_without_digests_is_not_exact(toy_run):
    lines = [json.loads(line) for line in (toy_run / "history.jsonl").read_text().splitlines()]
    lines[0]["code"] = {"workload_file": {"name": "toy.py", "sha256": "0" * 64}}
    (toy_run / "history.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    said = toy(toy_run, "--epochs=5").stderr
    assert "same data, because an earlier version" in said
    assert "toy.py was edited" in said


def test_audit_shows_each_change_with_its_step_and_diff(begun, edited, tmp_path):
    run = edited[0] / "run"
    (change,) = audit("show", run)["launches"][1]["code_changes"]
    assert (change["step"], change["name"]) == (2, "labels.py")
    assert audit("diff", begun / "run", run)["files"][0]["diff"] == change["diff"]
    shown = cli("audit", "show", run).stdout
    assert "From step 2 on, labels.py was edited\n--- a/labels.py" in shown
    for text in (change["diff"], shown, cli("audit", "diff", begun / "run", run).stdout):
        assert "-    return x\n+    return -x  # <script>\\x1b[2J" in text
    cli("audit", "report", run, cwd=tmp_path)
    assert "+    return -x  # &lt;script&gt;\\x1b[2J" in (tmp_path / "report.html").read_text()


def test_audit_code_writes_a_tree_that_trains_the_same_weights(edited, tmp_path):
    run, tree = edited[0] / "run", tmp_path / "tree"
    assert "Secrets were masked in work.py" in cli("audit", "code", run, tree, "--step=2").stderr
    expected = {**FILES, "work.py": WORK.replace(f'"{SECRET}"', "'<redacted>'")}
    assert {name: (tree / name).read_bytes().decode() for name in FILES} == expected
    assert (tree / "network.py").stat().st_mode & 0o777 == 0o600
    launch(tree, 2)
    assert differing_weights(tree / "run" / "model.ckpt-2", run / "model.ckpt-2") == []
    assert "labels.py exists with other content" in refusal("audit", "code", run, tree)
    assert (tree / "labels.py").read_bytes().decode() == FILES["labels.py"]


def test_audit_code_refuses_before_it_writes(lab, tmp_path):
    run, tree = lab / "run", tmp_path / "tree"
    assert "--step=3: no launch" in refusal("audit", "code", run, tree, "--step=3")
    tree.mkdir()
    (tree / "configs").symlink_to(tmp_path)
    assert "configs is a link" in refusal("audit", "code", run, tree)
    (tree / "configs").unlink()
    whole = (run / "history.jsonl").read_text()
    (run / "history.jsonl").write_text(whole.replace('"late.py": {', '"a/../../late.py": {'))
    assert "has no place within" in refusal("audit", "code", run, tree)
    (run / "history.jsonl").write_text(whole)
    (run / "stored_code" / history(run)[0]["code"]["files"]["labels.py"]["copy"]).write_text("other")
    assert "does not match its digest" in refusal("audit", "code", run, tree)
    unpack("script", tmp_path / "old")
    assert "did not store code" in refusal("audit", "code", tmp_path / "old" / "run", tree)
    assert list(tree.iterdir()) == []


@pytest.mark.parametrize("put_away", [clean.delete_run, previous.set_aside])
def test_the_store_goes_with_its_run_and_a_user_s_code_folder_stays(lab, put_away):
    run = lab / "run"
    stored = contents(run / "stored_code")
    (run / "code").mkdir()
    (run / "code" / "mine.py").touch()
    shelves = put_away(run, run, [])
    assert not (run / "stored_code").exists()
    assert (run / "code" / "mine.py").exists()
    assert all(contents(shelf / "stored_code") == stored for shelf in shelves or ())
