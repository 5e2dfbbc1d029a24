"""How a script's end is reported, in real interpreters."""

import signal
import sys

import pytest
from support.command_line import command

START = """
import atexit, os, pathlib, sys, threading
from estimator_harness.modes.script.process.ending import on_end, remove_at_exit
on_end(lambda end: print(end.ended, end.error or end.signal, flush=True))
"""
SURVIVED = """
try:
    sys.exit(4)
except SystemExit as error:
    assert error.code == 4
threading.Thread(target=sys.exit, args=[5]).start()
import code
code.InteractiveInterpreter().runsource("1 / 0")
if not os.fork():
    sys.exit(6)
os.wait()
"""


def ran(folder, text, status=0, words=("script.py",)):
    (folder / "script.py").write_text(START + text)
    return command(sys.executable, *words, cwd=folder, status=status).stdout.splitlines()


@pytest.mark.parametrize(
    ("text", "status", "report"),
    [
        (SURVIVED, 0, "finished None"),
        ("sys.exit(0)", 0, "finished None"),
        ("os._exit(0)", 0, "finished None"),
        ("os._exit(3)", 3, "failed SystemExit"),
        ("exit(1)", 1, "failed SystemExit"),
        ("raise SystemExit(1)", 1, "failed SystemExit"),
        ("from sys import exit\nexit('')", 1, "failed SystemExit"),
        ("from absl import app\napp.run(lambda argv: 3)", 3, "failed SystemExit"),
        ("1 / 0", 1, "failed ZeroDivisionError"),
        ("raise KeyboardInterrupt", -signal.SIGINT, "stopped SIGINT"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_true_outcome_is_reported_once(tmp_path, text, status, report):
    assert ran(tmp_path, text, status) == [report]


def test_a_module_s_failure_is_reported_after_its_threads_and_exit_functions(tmp_path):
    text = "atexit.register(print, 'atexit'); threading.Timer(0.05, print, ['thread']).start(); {}['key']"
    assert ran(tmp_path, text, 1, ("-m", "script")) == ["thread", "atexit", "failed KeyError"]


REMOVAL = """
import ctypes
pathlib.Path("mark").touch()
remove_at_exit(pathlib.Path("mark"))
if not os.fork():
    sys.exit()
os.wait()
assert os.path.exists("mark")
os.chdir("/")
"""
KILL_IN_A_DESTRUCTOR = "libc = ctypes.CDLL(None); libc.__cxa_atexit(libc['raise'], ctypes.c_void_p(9), None)"


@pytest.mark.parametrize(("last", "status"), [("", 0), ("os._exit(0)", 0), (KILL_IN_A_DESTRUCTOR, -signal.SIGKILL)])
def test_a_file_is_removed_only_if_the_process_gets_through_its_shutdown(tmp_path, last, status):
    assert ran(tmp_path, REMOVAL + last, status) == ["finished None"]
    assert (tmp_path / "mark").exists() == bool(status)


def test_files_are_removed_in_order(tmp_path):
    """Each path leads through the link that is removed next, so any other order leaves one behind."""
    text = """
for number in range(3000):
    os.symlink(".", str(number))
    remove_at_exit(pathlib.Path(str(number + 1), str(number)))
os.symlink(".", "3000")
"""
    ran(tmp_path, text)
    assert [path.name for path in tmp_path.glob("[0-9]*")] == ["3000"]
