"""Which files count as a launch's code, what they are named, and which of their parts are masked."""

import functools
import json
import linecache
import sys

import pytest
from support.command_line import command, contents

from estimator_harness.run_folder.code.functions import function_behind
from estimator_harness.run_folder.code.notebooks import source_without_a_file
from estimator_harness.run_folder.code.source_masking import masked

RECORDING = """
import json, pathlib, sys
from estimator_harness.run_folder.code.launch_code import LaunchCode
from estimator_harness.run_folder import history, history_events
run = pathlib.Path(sys.argv[1])
launches = history.read(run)
code = LaunchCode(run, next(reversed(launches), None))
start = history_events.Start(mode="script", argv=[], flags={}, first_step=len(launches), **code.store())
history.append(run, len(launches) + 1, start)
print(json.dumps(start.code))
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def record(script, run, **options):
    """Runs a script that ends with `RECORDING`, and returns the record of its code."""
    return json.loads(command(sys.executable, "-B", script, run, **options).stdout)


def changes(code):
    return [(change["kind"], change["name"]) for change in code["changes"]]


def test_files_from_elsewhere_form_one_tree_that_runs(tmp_path):
    script = """
import importlib.util, pathlib, sys
here = pathlib.Path(__file__).parent
sys.path.insert(0, str(here / "vendor"))
import vendored, lab_tools.losses
spec = importlib.util.spec_from_file_location("settings", here / "../shared/settings.py")
spec.loader.exec_module(settings := importlib.util.module_from_spec(spec))
"""
    names = ("a/vendor/vendored.py", "shared/settings.py", "path/lab_tools/__init__.py", "path/lab_tools/losses.py")
    write(tmp_path, {"a/train.py": script + RECORDING, **{name: f"NAME = {name!r}" for name in names}})
    code = record("a/train.py", tmp_path / "run", cwd=tmp_path, env={"PYTHONPATH": "path"})
    assert list(code["files"]) == [
        *("../shared/settings.py", "lab_tools/__init__.py", "lab_tools/losses.py", "train.py", "vendor/vendored.py")
    ]
    command(sys.executable, "-m", "estimator_harness", "audit", "code", tmp_path / "run", tmp_path / "tree")
    assert changes(record(tmp_path / "tree" / "project" / "train.py", tmp_path / "run")) == []


def test_what_was_imported_is_recorded_and_not_what_the_file_became(tmp_path):
    script = """
import pathlib, early
pathlib.Path(early.__file__).write_text("def f(): return 22")
import estimator_harness, later
pathlib.Path(later.__file__).write_text("A = 22")
"""
    write(tmp_path, {"train.py": script + RECORDING, "early.py": "def f(): return 1", "later.py": "A = 1"})
    files = record(tmp_path / "train.py", tmp_path / "run")["files"]
    assert contents(tmp_path / "run" / "stored_code")[files["later.py"]["copy"]] == b"A = 1"
    assert (files["early.py"]["sha256"], files["early.py"]["copy"]) == (None, None)


def test_a_file_past_the_limit_and_a_new_optional_one_are_seen_to_change(tmp_path):
    script = "import table\ntry:\n    import overrides\nexcept ImportError:\n    pass\n"
    write(tmp_path, {"train.py": script + RECORDING, "table.py": "#" * 1_000_000 + "\nA = 1"})
    assert record(tmp_path / "train.py", tmp_path / "run")["files"]["table.py"]["copy"] is None
    write(tmp_path, {"overrides.py": "RATE = 2"})
    assert changes(record(tmp_path / "train.py", tmp_path / "run")) == [("added", "overrides.py")]
    write(tmp_path, {"table.py": "#" * 1_000_000 + "\nA = 2"})
    assert changes(record(tmp_path / "train.py", tmp_path / "run")) == [("edited", "table.py")]


def test_another_module_in_the_place_of_one_is_a_change(tmp_path):
    script = "import importlib, os\nimportlib.import_module(os.environ['LOSS'])\n"
    write(tmp_path, {"train.py": script + RECORDING, "squared.py": "POWER = 2", "absolute.py": "POWER = 1"})
    record(tmp_path / "train.py", tmp_path / "run", env={"LOSS": "squared"})
    code = record(tmp_path / "train.py", tmp_path / "run", env={"LOSS": "absolute"})
    assert changes(code) == [("added", "absolute.py")]


def model_fn(features, scale=1):
    return features


class Network:
    def __call__(self, features):
        return features


def wrapped(function):
    return lambda *arguments, **named: function(*arguments, **named)


def test_the_model_fn_is_found_behind_what_stands_for_it():
    for each in (functools.partial(model_fn, scale=2), functools.cache(model_fn), wrapped(functools.partial(model_fn))):
        assert function_behind(each) is model_fn
    assert function_behind(Network()) is function_behind(Network().__call__) is Network.__call__


def test_a_notebook_s_code_is_what_the_workload_can_reach(monkeypatch):
    def notebook(number, cell):
        name, namespace = f"<ipython-input-{number}-abc>", {"__name__": "__main__", "typed": "hunter2"}
        monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
        exec(compile(cell, name, "exec"), namespace)
        return source_without_a_file([functools.partial(namespace["model_fn"])])

    cell = "SCALE = 2\nOTHER = 1\ndef loss(x):\n    return SCALE * x\ndef model_fn(x):\n    return loss(x), typed\n"
    first = notebook(1, cell)
    assert "SCALE = 2" in first and "def loss(x):\n    return SCALE * x" in first and "hunter2" not in first
    assert notebook(2, cell.replace("OTHER = 1", "\nOTHER = 5")) == first
    assert notebook(3, cell.replace("SCALE = 2", "SCALE = 3")) != first
    assert notebook(4, cell.replace("* x", "/ x")) != first
    assert source_without_a_file([model_fn, Network()]) == ""


@pytest.mark.parametrize(
    "source",
    [
        'é = "é"; API_KEY: str = "hunter2"',
        'connect(host="db", password="hunter2")',
        'user, self.passwd = "me", b"hunter2"',
        'os.environ["WANDB_API_KEY"] = "hunter2"',
        'settings = {"db_password": ("hun"\n    "ter2hunter2")}',
        'def log_in(user, hf_token="hunter2"): pass',
        'key = os.environ.get("HF_TOKEN", "hunter2")',
        'secret = os.getenv("X") or "hunter2"',
        'flags.DEFINE_string("api_key", "hunter2", "The key.")',
        'parser.add_argument("-p", "--password", default="hunter2")',
        'hub_token: str = flag("hunter2", "The token.")',
        "pin: int = flag(918273645, secret=True)",
        'url = f"postgres://me:hunter2@{host}/runs"',
        'url = "https://example.invalid/a?sig=hunter2"',
        'dsn = "host=db password=hunter2"',
        'token = "0123456789hunter2abcdef"',
        'x = 1  # API_KEY = "hunter2"',
        "# See ftp://me:hunter2@localhost",
    ],
)
def test_a_secret_in_the_source_is_masked(source):
    result = masked(source.encode())
    assert b"hunter2" not in result and b"918273645" not in result
    compile(result, "masked.py", "exec")


@pytest.mark.parametrize(
    "source",
    [
        b'token = "[CLS]"\r\nkey = "label"\r\n\x0c\r\nf(token="hello", eos_token="</s>")  # token = "the"',
        b'secret_size = 100\npassword_file = "a.txt"\npassword = ""\nvocab.get("password", "unknown")',
        b'api_key = os.environ["API_KEY"]  # api_key = os.environ.get("KEY")',
        b'url = "ftp://%s:%s@host" % pair, "ftp://me:{password}@host", f"?api_key={key}", "password={}"',
        b'def f(token):\n    """token: The token to embed, as in f(token="cat")."""\n    print("token: %s" % token)',
        b'headers = {"Authorization": "Bearer " + token, "auth": "anonymous"}',
        b'api_key: str = flag("public", secret=False)',
        b'\xef\xbb\xbfname = "\xc3\xa9"',
        b'# coding: latin-1\nname = "\xe9"',
    ],
)
def test_ordinary_code_stays_byte_for_byte(source):
    assert masked(source) == source
