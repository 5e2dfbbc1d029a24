"""`run`: becomes `python SCRIPT ARGS`, so that all is as under `python`, also in the processes that it starts."""

import os
import subprocess
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, TracebackType

from estimator_harness import console
from estimator_harness.errors import HarnessError, UsageError
from estimator_harness.scripts.enabling import enable_estimator
from estimator_harness.scripts.recording import record_training
from estimator_harness.scripts.unsupported import refuse_what_is_unsupported

OPERANDS = "[--tf1] SCRIPT.py|-m MODULE [its arguments]"
SUMMARY = "Run an unchanged Estimator script."
HELP = """Its absl flags and its argv are recorded in its Estimator's model_dir.

  --tf1   `import tensorflow` means the 1.x API: tf.app.flags, tf.logging, tf.layers, tf.Session."""

_STARTUP = Path(__file__).with_name("startup")
_PREFIX = "ESTIMATOR_HARNESS_RUN_PREFIX"
_TF1 = "ESTIMATOR_HARNESS_RUN_TF1"


def run_script(words: Sequence[str], *, is_this_process: bool) -> int:
    """Only a caller from Python gets the status back. The program itself is replaced."""
    wants_tf1 = list(words[:1]) == ["--tf1"]
    command = [sys.executable, *_checked(words[wants_tf1:])]
    path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    variables = {**os.environ, "PYTHONPATH": path, _PREFIX: sys.prefix, _TF1: "1" * wants_tf1}
    if is_this_process:
        os.execve(sys.executable, command, variables)
    return subprocess.run(command, env=variables, check=False).returncode


def prepare_interpreter() -> None:
    wants_tf1 = bool(os.environ.get(_TF1))
    enable_estimator(tf1=wants_tf1)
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
    if isinstance(error, HarnessError):
        libraries = (sys.prefix + "/lib", sys.base_prefix + "/lib", str(_STARTUP.parent.parent), "<")
        own = [frame for frame in traceback.extract_tb(trace) if not frame.filename.startswith(libraries)]
        place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
        console.say(f"Error: {place}{error}")
        raise SystemExit(error.exit_status)
    sys.__excepthook__(kind, error, trace)
    if _would_tf1_help(error):
        console.say("That name is of TensorFlow 1. `run --tf1` makes `import tensorflow` mean that API.")


def _would_tf1_help(error: BaseException) -> bool:
    tf = sys.modules.get("tensorflow")
    if not (tf and isinstance(error, AttributeError) and error.name) or os.environ.get(_TF1):
        return False
    module = error.obj.__name__ if isinstance(error.obj, ModuleType) else ""
    old = tf.compat.v1 if error.obj is tf else getattr(tf.compat.v1, module.rpartition(".")[2], None)
    return module.startswith(("tensorflow", "keras", "tf_keras")) and hasattr(old, error.name)
