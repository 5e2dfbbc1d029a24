"""Monitors, which came before hooks. They count steps from 1."""

import math
import time
from collections.abc import Sequence
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.named_arguments import call_offering


class BaseMonitor:
    def __init__(self) -> None:
        self._estimator: Any = None
        self._max_steps: int | None = None

    @property
    def run_on_all_workers(self) -> bool:
        return False

    def set_estimator(self, estimator: Any) -> None:
        self._estimator = estimator

    def begin(self, max_steps: int | None = None) -> None:
        self._max_steps = max_steps

    def step_begin(self, step: int) -> list[Any]:
        """Returns the tensors, or their names, whose values `step_end` will get."""
        return []

    def step_end(self, step: int, output: Any) -> bool:
        """Returns whether to stop training."""
        return False

    def post_step(self, step: int, session: Any) -> None:
        pass

    def end(self, session: Any = None) -> None:
        pass


class EveryN(BaseMonitor):
    """Calls its `every_n_` methods in the first steps, and then at intervals."""

    def __init__(self, every_n_steps: int = 100, first_n_steps: int = 1) -> None:
        super().__init__()
        self._every_n_steps, self._first_n_steps = every_n_steps, first_n_steps
        self._last_active_step = self._last_step = 0

    def every_n_step_begin(self, step: int) -> list[Any]:
        return []

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        return False

    def every_n_post_step(self, step: int, session: Any) -> None:
        pass

    def step_begin(self, step: int) -> list[Any]:
        return self.every_n_step_begin(step) if self._is_due(step) else []

    def step_end(self, step: int, output: Any) -> bool:
        return self._is_due(step) and self.every_n_step_end(step, output)

    def post_step(self, step: int, session: Any) -> None:
        self._last_step = step
        if self._is_due(step):
            self.every_n_post_step(step, session)
            self._last_active_step = step

    def end(self, session: Any = None) -> None:
        if self._last_step != self._last_active_step:
            self.every_n_post_step(self._last_step, session)

    def _is_due(self, step: int) -> bool:
        return not self._first_n_steps < step < self._last_active_step + self._every_n_steps or step == self._max_steps


class PrintTensor(EveryN):
    def __init__(self, tensor_names: Any, every_n: int = 100, first_n: int = 1) -> None:
        super().__init__(every_n, first_n)
        self._tensors = tensor_names if isinstance(tensor_names, dict) else {name: name for name in tensor_names}

    def every_n_step_begin(self, step: int) -> list[Any]:
        return list(self._tensors.values())

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        tf.logging.info("Step %d: %s", step, _listed({tag: outputs[name] for tag, name in self._tensors.items()}))
        return False


class ValidationMonitor(EveryN):
    """Evaluates the newest checkpoint at intervals, unless it did so before, and can stop training early."""

    def __init__(
        self,
        x: Any = None,
        y: Any = None,
        input_fn: Any = None,
        batch_size: int | None = None,
        eval_steps: int | None = None,
        every_n_steps: int = 100,
        metrics: Any = None,
        hooks: Any = None,
        early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss",
        early_stopping_metric_minimize: bool = True,
        name: str | None = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        if x is None and input_fn is None:
            raise ValueError("A ValidationMonitor needs x or an input_fn.")
        super().__init__(every_n_steps, first_n_steps=-1)
        self.x, self.y, self.input_fn, self.batch_size = x, y, input_fn, batch_size
        self.eval_steps, self.metrics, self.hooks, self.name = eval_steps, metrics, hooks, name
        self.early_stopping_rounds = early_stopping_rounds
        self.early_stopping_metric = early_stopping_metric
        self.early_stopping_metric_minimize = early_stopping_metric_minimize
        self.early_stopped = False
        self.best_step: Any = None
        self.best_value: Any = None
        self.best_metrics: Any = None
        self._check_interval_secs = check_interval_secs or 0
        self._checked_at = -math.inf
        self._latest_path = None

    def every_n_step_end(self, step: int, outputs: Any) -> bool:
        if not self._finds_new_checkpoint():
            return False
        results = self._evaluate_estimator()
        tf.logging.info("Validation (step %d): %s", step, _listed(results))
        if self.early_stopping_rounds is None:
            return False
        self._note(step, results)
        if step - self.best_step < self.early_stopping_rounds:
            return False
        metric = self.early_stopping_metric
        tf.logging.info("Training stops early. Step %d had the best %s, %s.", self.best_step, metric, self.best_value)
        self.early_stopped = True
        return True

    def _finds_new_checkpoint(self) -> bool:
        if time.monotonic() < self._checked_at + self._check_interval_secs:
            return False
        self._checked_at = time.monotonic()
        previous, self._latest_path = self._latest_path, tf.train.latest_checkpoint(self._estimator.model_dir)
        return self._latest_path not in (None, previous)

    def _evaluate_estimator(self) -> Any:
        old_arguments = {"x": self.x, "y": self.y, "batch_size": self.batch_size, "metrics": self.metrics}
        given = {name: value for name, value in old_arguments.items() if value is not None}
        return self._estimator.evaluate(
            input_fn=self.input_fn, steps=self.eval_steps, hooks=self.hooks, name=self.name, **given
        )

    def _note(self, step: int, results: Any) -> None:
        if self.early_stopping_metric not in results:
            raise ValueError(f"early_stopping_metric is {self.early_stopping_metric!r}, not one of {sorted(results)}.")
        value, best = results[self.early_stopping_metric], self.best_value
        if best is None or (value < best if self.early_stopping_metric_minimize else value > best):
            self.best_step, self.best_value, self.best_metrics = step, value, results


def _listed(values: Any) -> str:
    return ", ".join(f"{name} = {value!s}" for name, value in values.items())


class RunHookAdapterForMonitors(tf.train.SessionRunHook):
    def __init__(self, monitors: Sequence[BaseMonitor]) -> None:
        self._monitors = monitors

    def begin(self) -> None:
        self._global_step = tf.train.get_global_step()
        self._step: Any = None
        for monitor in self._monitors:
            monitor.begin(max_steps=None)

    def before_run(self, run_context: Any) -> Any:
        # The step is read between runs. Within one, the read would race with the increment.
        self._step = run_context.session.run(self._global_step) + 1
        wanted = [each for monitor in self._monitors for each in monitor.step_begin(self._step) or ()]
        return tf.train.SessionRunArgs(
            {each: f"{each}:0" if isinstance(each, str) and ":" not in each else each for each in wanted}
        )

    def after_run(self, run_context: Any, run_values: Any) -> None:
        for monitor in self._monitors:
            if monitor.step_end(self._step, run_values.results or {}):
                run_context.request_stop()
        for monitor in self._monitors:
            monitor.post_step(self._step, run_context.session)

    def end(self, session: Any) -> None:
        for monitor in self._monitors:
            call_offering(monitor.end, {"session": session})


def replace_monitors_with_hooks(monitors_or_hooks: Any, estimator: Any) -> list[Any]:
    hooks, monitors = [], []
    for each in monitors_or_hooks or ():
        if isinstance(each, tf.train.SessionRunHook):
            hooks.append(each)
        elif estimator.config.is_chief or each.run_on_all_workers:
            each.set_estimator(estimator)
            monitors.append(each)
    return [*hooks, RunHookAdapterForMonitors(monitors)] if monitors else hooks
