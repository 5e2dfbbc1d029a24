"""Makes a launch announce on a pipe what it is about to do, so that a kill can be aimed and counted."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

START_UP = "start-up"
BUILDING = "building the graph"
STEPPING = "stepping"
SAVING = "saving"
"""Writing a checkpoint or a record. That can happen beside any other phase, and does not end the other phase."""
EVALUATING = "evaluating"
PREDICTING = "predicting"
EXPORTING = "exporting"
BETWEEN_CALLS = "between calls"
EXITING = "exiting"

_CALLS = {"train": BUILDING, "evaluate": EVALUATING, "export_saved_model": EXPORTING}


class Announcer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._calls: list[str] = []
        self._has_worked = False

    def announce(self, phase: str) -> None:
        os.write(self._descriptor, f"{phase}\n".encode())

    def install(self) -> None:
        """Wraps the Estimator's methods. A call that the journal answers builds no graph, and announces nothing."""
        import tensorflow as tf
        from tensorflow_estimator.python.estimator.estimator import Estimator

        for name, phase in _CALLS.items():
            _wrap(Estimator, name, functools.partial(self._call, phase))
        _wrap(Estimator, "predict", self._predict)
        _wrap(Estimator, "_call_model_fn", self._build)
        _wrap(tf.compat.v1.train.MonitoredSession, "run", self._run)
        sys.addaudithook(self._audit)

    def _call(self, phase: str, call: Callable[[], Any]) -> Any:
        self._calls.append(phase)
        try:
            return call()
        finally:
            self._calls.pop()
            self._end_work()

    def _predict(self, call: Callable[[], Any]) -> Iterator[Any]:
        yield from call()
        self._end_work()

    def _end_work(self) -> None:
        if self._has_worked:
            self.announce(STEPPING if self._calls else BETWEEN_CALLS)
        self._has_worked = bool(self._calls)

    def _build(self, call: Callable[[], Any]) -> Any:
        self._has_worked = True
        self.announce(self._calls[-1] if self._calls else PREDICTING)
        return call()

    def _run(self, call: Callable[[], Any]) -> Any:
        if self._calls[-1:] == [BUILDING]:
            self.announce(STEPPING)
        return call()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename") and ".unfinished-" in str(arguments[0]):
            self.announce(SAVING)


def _wrap(owner: Any, name: str, wrapper: Callable[[Callable[[], Any]], Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(lambda: original(*arguments, **keywords))

    setattr(owner, name, wrapped)
