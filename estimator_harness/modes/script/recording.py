"""Under `run`, each Estimator that trains gets the launch recorded in its `model_dir`."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from estimator_harness.base.console import warn
from estimator_harness.base.import_hooks import after_import
from estimator_harness.base.masking.text import mask_message
from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.distributed.launchers import find_launcher
from estimator_harness.modes.script.script_record import FINISHED, end_script, record_script
from estimator_harness.run_folder.history_events import End


def record_training(runner: Sequence[str]) -> None:
    """`runner` is our own command, up to the script."""
    launches: dict[AnyPath, _Launches] = {}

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
            folder = as_path(os.fsdecode(estimator.model_dir)).resolve()
            launch = launches.setdefault(folder, _Launches(folder, runner))
            # Through a hook, so that a call with no step to make, or with a broken graph, leaves the record alone.
            hook = tf.compat.v1.train.SessionRunHook()
            hook.begin = launch.begin
            with launch.noting_failure():
                return train(estimator, input_fn, [*(hooks or ()), hook], *further, **named)

        owner.train = recorded

    @functools.wraps(sys.exit)
    def noting_exit(status: Any = None, /, exit: Any = sys.exit) -> Any:
        """Python tells an `atexit` function nothing of the status."""
        for launch in launches.values():
            launch.has_bad_status = status not in (None, 0)
        exit(status)

    sys.exit = noting_exit
    after_import("tensorflow_estimator", patch)


class _Launches:
    """Those of this process in one folder: one, unless the script changes its flags or empties the folder."""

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
        with self._only_warning():
            record_script(self._folder, self._runner, _ending(self._failure))

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise
        self._failure = None

    def _end(self) -> None:
        if os.getpid() == self._pid:  # A fork inherits this.
            error = self._failure or getattr(sys, "last_value", None) or (SystemExit() if self.has_bad_status else None)
            with self._only_warning():
                end_script(self._folder, _ending(error))

    @contextlib.contextmanager
    def _only_warning(self) -> Iterator[None]:
        """The script would train under `python`, so it must under `run`, whatever its flags hold."""
        try:
            yield
        except Exception as error:
            if not self._has_warned:
                warn(mask_message(f"This launch is not fully recorded in {self._folder}: {error}"))
            self._has_warned = True


def _ending(error: BaseException | None) -> End:
    if isinstance(error, KeyboardInterrupt):
        return End(ended="stopped", signal="SIGINT")
    return End(ended="failed", error=type(error).__name__) if error else FINISHED
