"""Python imports this at its start under `estimator-harness run`, which puts the folder on `PYTHONPATH`."""

import importlib.machinery
import importlib.util
import os
import sys

_here = os.path.dirname(__file__)  # noqa: PTH120
sys.path[:] = [folder for folder in sys.path if folder != _here]

# Any other `sitecustomize` that this file hides, such as Debian's, must still run.
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

# A script may also start the Python of another environment.
if os.environ.get("ESTIMATOR_HARNESS_RUN_PREFIX") == sys.prefix:
    from estimator_harness.commands.run_script import prepare_interpreter

    prepare_interpreter()
