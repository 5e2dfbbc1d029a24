"""Builds the part of a launch's record that says where the launch ran."""

import os
import socket
from pathlib import Path
from typing import Any

from estimator_harness.run_folder.provenance import machine


def surroundings() -> dict[str, Any]:
    return {
        "cwd": str(Path.cwd()),
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "hardware": machine.hardware(),
        "environment": machine.environment(),
        "packages": machine.packages(),
    }
