"""The `run` command, which replaces this process with `python SCRIPT ARGS`.

The script and its child processes therefore behave as they do under `python`. `startup/sitecustomize.py` prepares each
interpreter.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType

from estimator_harness.base import console
from estimator_harness.base.errors import HarnessError, UsageError
from estimator_harness.modes.script.quiet import quieten
from estimator_harness.modes.script.recording import record_training
from estimator_harness.tf1.enabling import enable_estimator, enable_tf_slim
from estimator_harness.tf1.old_code_errors import before_autograph, is_of_tf1, place_of
from estimator_harness.tf1.python_2 import python_2_message
from estimator_harness.tf1.unsupported import refuse_what_is_unsupported

OPERANDS = "[--tf1] SCRIPT.py|-m MODULE [its arguments]"
SUMMARY = "Run an unchanged Estimator script."
HELP = """Its absl flags and its argv are recorded in its Estimator's model_dir.

  --tf1   The script gets TensorFlow 1.15's API, with tf.contrib, and the names that NumPy and Python have removed."""

_STARTUP = Path(__file__).with_name("startup")
_PREFIX = "ESTIMATOR_HARNESS_RUN_PREFIX"
_TF1 = "ESTIMATOR_HARNESS_RUN_TF1"


def run_script(words: Sequence[str], *, is_this_process: bool) -> int:
    """Runs the script. With `is_this_process` it replaces this process, and otherwise it returns the exit status."""
    wants_tf1 = list(words[:1]) == ["--tf1"]
    command = [sys.executable, *_checked(words[wants_tf1:])]
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    variables = {**os.environ, "PYTHONPATH": path, _PREFIX: sys.prefix, _TF1: "1" * wants_tf1}
    if is_this_process:
        os.execve(sys.executable, command, variables)
    return subprocess.run(command, env=variables, check=False).returncode


def prepare_interpreter() -> None:
    """Installs the TF1 support and the recording of launches, before the script's first line runs."""
    wants_tf1 = bool(os.environ.get(_TF1))
    quieten()
    enable_estimator(tf1=wants_tf1)
    enable_tf_slim()
    refuse_what_is_unsupported()
    record_training(["run", *["--tf1"] * wants_tf1])
    sys.excepthook = _report


def _checked(words: Sequence[str]) -> Sequence[str]:
    if not words or list(words) == ["-m"]:
        raise UsageError(f"Name the script: run {OPERANDS}")
    if words[0] != "-m" and words[0].startswith("-"):
        raise UsageError(f"{words[0]} stands before the script, where only --tf1 can. Write: run {OPERANDS}")
    if words[0] != "-m" and not Path(words[0]).exists():
        raise UsageError(f"There is no file {words[0]}. Check the path.")
    return words


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    cause = before_autograph(error)
    if isinstance(cause, HarnessError):
        console.say(f"Error: {place_of(error)}{cause}")
        raise SystemExit(cause.exit_status)
    if isinstance(error, SyntaxError) and (message := python_2_message(error)):
        console.say(f"Error: {error.filename}, line {error.lineno}: {message}")
        raise SystemExit(UsageError.exit_status)
    sys.__excepthook__(kind, error, trace)
    if is_of_tf1(cause) and not os.environ.get(_TF1):
        console.say("Only TensorFlow 1 has that name. `run --tf1` makes `import tensorflow` mean that API.")
