"""Plays a script's launches in this process, with real graphs and with empty files for checkpoints."""

import contextlib
import functools
import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf

from estimator_harness.modes.script.record.data import opened_files
from estimator_harness.modes.script.record.launch import ScriptLaunch
from estimator_harness.modes.script.record.values import parsers
from estimator_harness.run_folder.code import imports
from estimator_harness.run_folder.history_events import End


class Process:
    """One launch of a script that trains in `folder`."""

    def __init__(self, folder, **options):
        self.folder = folder
        self.launch = ScriptLaunch(
            folder, **{"runner": ["run"], "seed": 1, "allow_changes": False, "is_unfinished": True, **options}
        )
        self._calls = 0

    def pass_over(self, params=None):
        estimator = SimpleNamespace(params=params or {})
        if not self._calls:
            self.launch.compare(estimator)
        self._calls += 1
        return estimator

    def train(self, input_fn=lambda: None, params=None, *, to=None, not_exact=(), threads=2):
        """Begins a train call, and saves the step `to`."""
        self.launch.begin(
            self.pass_over(params),
            _graph_of(input_fn),
            call=self._calls,
            input_fn=input_fn,
            numerics={"threads": threads},
            not_exact=not_exact,
            is_restorable=True,
        )
        for suffix in ("index", "data-00000-of-00001") if to is not None else ():
            (self.folder / f"model.ckpt-{to}.{suffix}").write_bytes(b"")
        return self

    def evaluate(self, input_fn):
        self.launch.see_data(self.pass_over(), _graph_of(input_fn), input_fn, call=self._calls)
        return self

    def finish(self):
        self.launch.end(End(ended="finished"))


def _graph_of(input_fn):
    with tf.Graph().as_default() as graph:
        input_fn()
    return graph


@functools.cache
def _watch():
    parsers.watch()
    opened_files.watch()


@pytest.fixture
def launched(run, tmp_path, monkeypatch):
    """Returns a function that begins a launch of `train.py` with the given arguments, as if in a new process."""
    _watch()
    monkeypatch.chdir(tmp_path)
    # The packages, the repositories and pytest's own imports take most of a launch's time. Other tests cover them.
    monkeypatch.setattr("estimator_harness.run_folder.provenance.machine.packages", dict)
    monkeypatch.setattr("estimator_harness.run_folder.code.launch_code.describe_repositories", lambda file: {})
    monkeypatch.setattr(imports, "imported_files", dict)
    monkeypatch.setattr(imports, "module_names", dict)
    with contextlib.ExitStack() as stack:

        def launch(*words, folder=run, **options):
            monkeypatch.setattr(sys, "argv", ["train.py", *words])
            monkeypatch.setattr(sys, "orig_argv", ["python", "train.py", *words])
            monkeypatch.setattr(parsers, "parsed", [])
            monkeypatch.setattr(parsers, "hparams_objects", [])
            monkeypatch.setattr(opened_files, "opened", opened_files.OpenedFiles())
            stack.callback(imports.unfollow, folder)
            return Process(folder, **options)

        yield launch
