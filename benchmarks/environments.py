"""Finds or installs the Python environments of the baselines, each in a folder of the checkout."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.running import ROOT, Failed


def current_stack() -> Path:
    if not (python := ROOT / ".venv-current" / "bin" / "python").exists():
        raise Failed("The current stack is not installed. `./run.sh --stack=current doctor` installs it.")
    return python


def pytorch() -> Path:
    return _installed("torch", "PyTorch", [sys.executable, "-m", "venv"])


def tensorflow_1() -> Path:
    """TensorFlow 1.15 needs Python 3.7, which is taken from conda-forge or else from the PATH."""
    create = ("create", "--quiet", "--yes", "--channel=conda-forge", "python=3.7", "pip", "--prefix")
    makers = [*([conda, *create] for conda in ("micromamba", "mamba", "conda")), ["python3.7", "-m", "venv"]]
    return _installed("tf1", "TensorFlow 1.15", next((words for words in makers if shutil.which(words[0])), None))


def _installed(name: str, title: str, make_environment: Sequence[str] | None) -> Path:
    folder, pins = ROOT / f".venv-{name}", ROOT / "benchmarks" / f"requirements-{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed-from"
    if python.exists() and installed.exists() and installed.read_text() == pins.read_text():
        return python
    if not make_environment:
        raise Failed(f"{title} needs Python 3.7. Put python3.7, micromamba or conda on the PATH.")
    print(f"Installing {title} into {folder}.", file=sys.stderr)
    for words in ([*make_environment, folder], [python, "-m", "pip", "install", "--quiet", "-r", pins]):
        if subprocess.run(list(map(str, words)), stdout=sys.stderr).returncode:
            raise Failed(f"{title} could not be installed, for the reason above.")
    installed.write_text(pins.read_text())
    return python
