"""Under `run`, each Estimator that trains gets the launch recorded in its `model_dir`."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from estimator_harness.console import warn
from estimator_harness.errors import UsageError
from estimator_harness.import_hooks import after_import
from estimator_harness.paths import AnyPath, as_path
from estimator_harness.provenance.script_record import record_script
from estimator_harness.ranks.launchers import find_launcher
from estimator_harness.run_folder import checkpoints, history


def record_training(runner: Sequence[str]) -> None:
    """`runner` is our own command, up to the script."""
    launch_in = functools.cache(lambda folder: _Launch(folder, runner))

    def patch(package: Any) -> None:
        import tensorflow as tf

        kind = package.estimator.Estimator
        owner = next(base for base in kind.__mro__ if "train" in vars(base))
        train = owner.train

        @functools.wraps(train)
        def recorded(estimator: Any, input_fn: Any, hooks: Any = None, *further: Any, **named: Any) -> Any:
            launcher = find_launcher()
            is_a_workload = str(getattr(input_fn, "__module__", "")).startswith("estimator_harness.")
            if is_a_workload or not estimator.config.is_chief or (launcher and launcher.rank):
                return train(estimator, input_fn, hooks, *further, **named)
            launch = launch_in(as_path(os.fsdecode(estimator.model_dir)).resolve())
            # Through a hook, so that a call with no step to make, or with a broken graph, leaves the record alone.
            hook = tf.compat.v1.train.SessionRunHook()
            hook.begin = launch.begin
            with launch.noting_failure():
                return train(estimator, input_fn, [*(hooks or ()), hook], *further, **named)

        owner.train = recorded

    after_import("tensorflow_estimator", patch)


class _Launch:
    def __init__(self, folder: AnyPath, runner: Sequence[str]) -> None:
        self._folder = folder
        self._runner = runner
        self._has_begun = False
        self._failure: BaseException | None = None

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            with self._only_warning():
                atexit.register(self._end, record_script(self._folder, self._runner), os.getpid())

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        self._failure = None
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise

    def _end(self, number: int, pid: int) -> None:
        if os.getpid() != pid or not self._folder.exists():  # A fork inherits this, and scripts delete folders.
            return
        error = self._failure or getattr(sys, "last_value", None)
        line: dict[str, Any] = {"ended": "failed", "error": type(error).__name__} if error else {"ended": "finished"}
        if isinstance(error, KeyboardInterrupt):
            line = {"ended": "stopped", "signal": "SIGINT"}
        with self._only_warning():
            newest = checkpoints.newest(self._folder)
            history.append(self._folder, number, "end", {**line, "last_step": newest.step if newest else 0})

    @contextlib.contextmanager
    def _only_warning(self) -> Iterator[None]:
        """The script would train under `python`, so it must under `run`."""
        try:
            yield
        except (OSError, UsageError) as error:
            warn(f"This launch is not fully recorded in {self._folder}: {error}")
