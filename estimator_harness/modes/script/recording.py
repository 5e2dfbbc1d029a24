"""Records a script's launch in the `model_dir` of each Estimator that the script trains under `run`."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from estimator_harness.base.console import say, warn
from estimator_harness.base.import_hooks import after_import
from estimator_harness.base.masking.text import mask_message
from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.distributed.launchers import find_launcher
from estimator_harness.modes.script.record.own_loop import record_script
from estimator_harness.modes.script.record.refusal import ResumeRefused
from estimator_harness.run_folder.history_events import End


def record_training(runner: Sequence[str]) -> None:
    """Patches `Estimator.train` and `sys.exit` to record launches. `runner` is the `run` command before the script."""
    launches: dict[AnyPath, _Launches] = {}

    def patch(package: Any) -> None:
        import tensorflow as tf

        kind = package.estimator.Estimator
        owner = next(base for base in kind.__mro__ if "train" in vars(base))
        train = owner.train

        @functools.wraps(train)
        def recorded(estimator: Any, input_fn: Any, hooks: Any = None, *arguments: Any, **named: Any) -> Any:
            launcher = find_launcher()
            is_a_workload = str(getattr(input_fn, "__module__", "")).startswith("estimator_harness.")
            if is_a_workload or not estimator.config.is_chief or (launcher and launcher.rank):
                return train(estimator, input_fn, hooks, *arguments, **named)
            folder = as_path(os.fsdecode(estimator.model_dir)).resolve()
            launch = launches.setdefault(folder, _Launches(folder, runner))
            # A hook begins the record, so that a call with no step to make, or with a broken graph, records nothing.
            hook = tf.compat.v1.train.SessionRunHook()
            hook.begin = launch.begin
            with launch.remembering_failure():
                return train(estimator, input_fn, [*(hooks or ()), hook], *arguments, **named)

        owner.train = recorded

    @functools.wraps(sys.exit)
    def remembering_exit(status: Any = None, /, exit: Any = sys.exit) -> Any:
        """Remembers the exit status, which Python does not pass to an `atexit` function."""
        for launch in launches.values():
            launch.has_bad_status = status not in (None, 0)
        exit(status)

    sys.exit = remembering_exit
    after_import("tensorflow_estimator", patch)


class _Launches:
    """This process's launches in one folder: just one, unless the script changes its flags or empties the folder."""

    def __init__(self, folder: AnyPath, runner: Sequence[str]) -> None:
        self._folder = folder
        self._runner = runner
        self._pid: int | None = None
        self._failure: BaseException | None = None
        self._has_warned = False
        self.has_bad_status = False

    def begin(self) -> None:
        if self._pid != os.getpid():
            self._pid = os.getpid()
            atexit.register(self._end)
        self.has_bad_status = False
        with self._warning_on_failure():
            record_script(self._folder)

    @contextlib.contextmanager
    def remembering_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise
        self._failure = None

    def _end(self) -> None:
        if os.getpid() == self._pid:  # A forked child inherits the atexit function, and must not end the record.
            error = self._failure or getattr(sys, "last_value", None) or (SystemExit() if self.has_bad_status else None)
            with self._warning_on_failure():
                _end_event(error)

    @contextlib.contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        """Turns a failure to record into one warning, because a script that trains under `python` must under `run`."""
        try:
            yield
        except ResumeRefused as error:
            say(f"Error: {error}")
            raise SystemExit(error.exit_status) from None
        except Exception as error:
            if not self._has_warned:
                warn(mask_message(f"This launch is not fully recorded in {self._folder}: {error}"))
            self._has_warned = True


def _end_event(error: BaseException | None) -> End:
    if isinstance(error, KeyboardInterrupt):
        return End(ended="stopped", signal="SIGINT")
    return End(ended="failed", error=type(error).__name__) if error else End(ended="finished")
