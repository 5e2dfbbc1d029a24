"""An Estimator with its inputs, and the schedules that train and evaluate it."""

import os
import time
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow.compat.v1 as tf

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.learn.experiments.export_strategies import ExportStrategy
from estimator_harness.tf1.contrib.learn.monitors import ValidationMonitor, replace_monitors_with_hooks
from estimator_harness.tf1.contrib.named_arguments import call_offering

Predicate = Callable[..., bool] | None


class Experiment:
    """Trains and evaluates an Estimator. Its private members have their old names too, as subclasses use them."""

    def __init__(
        self,
        estimator: Any,
        train_input_fn: Any,
        eval_input_fn: Any,
        eval_metrics: Any = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Any = None,
        eval_hooks: Any = None,
        local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120,
        continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None,
        delay_workers_by_global_step: bool = False,
        export_strategies: Any = None,
        train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False,
        saving_listeners: Any = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        self._core_estimator_used = not hasattr(estimator, "fit")
        if self._core_estimator_used and eval_metrics is not None:
            raise ValueError(
                "A tf.estimator.Estimator takes no eval_metrics. Return eval_metric_ops from its model_fn."
            )
        if not self._core_estimator_used and saving_listeners is not None:
            raise ValueError("An Estimator of tf.contrib.learn takes no saving_listeners.")
        self._estimator = estimator
        self._train_input_fn, self._eval_input_fn = train_input_fn, eval_input_fn
        self._train_steps, self._eval_steps = train_steps, eval_steps
        self._train_monitors, self._eval_hooks = list(train_monitors or ()), list(eval_hooks or ())
        self._train_steps_per_iteration = train_steps_per_iteration
        self._saving_listeners = saving_listeners
        self._eval_metrics = eval_metrics
        self._min_eval_frequency = 1 if min_eval_frequency is None else min_eval_frequency
        self._local_eval_frequency = local_eval_frequency
        self._check_interval_secs = check_interval_secs
        self._eval_delay_secs = eval_delay_secs
        self._continuous_eval_throttle_secs = continuous_eval_throttle_secs
        self._delay_workers_by_global_step = delay_workers_by_global_step  # A cluster's first task never waits.
        self._checkpoint_and_export = checkpoint_and_export
        self._export_strategies = _as_tuple(export_strategies)

    @property
    def estimator(self) -> Any:
        return self._estimator

    @property
    def eval_metrics(self) -> Any:
        return self._eval_metrics

    @property
    def train_steps(self) -> int | None:
        return self._train_steps

    @property
    def eval_steps(self) -> int | None:
        return self._eval_steps

    def extend_train_hooks(self, additional_hooks: Any) -> None:
        self._train_monitors += additional_hooks

    def reset_export_strategies(self, new_export_strategies: Any = None) -> tuple[ExportStrategy, ...]:
        """Replaces the export strategies, and returns the previous ones."""
        previous, self._export_strategies = self._export_strategies, _as_tuple(new_export_strategies)
        return previous

    def train(self, delay_secs: float | None = None) -> Any:
        _wait(delay_secs or 0)
        return self._train(max_steps=self._train_steps)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> Any:
        _wait(self._eval_delay_secs if delay_secs is None else delay_secs)
        return self._evaluate(name=name or "one_pass")

    def train_and_evaluate(self) -> tuple[Any, Any]:
        """Trains in one go, with evaluations on the way. Returns the last evaluation and its exports."""
        config = self._estimator.config
        interval = config.save_checkpoints_secs, config.save_checkpoints_steps
        if self._checkpoint_and_export and any(interval):
            exporter = _ExportAfterSaving(self)
            self._train_with([tf.train.CheckpointSaverHook(self._estimator.model_dir, *interval, listeners=[exporter])])
            return exporter.outcome
        return self._train_with_validation(self._min_eval_frequency)

    def local_run(self) -> tuple[Any, Any]:
        return self._train_with_validation(self._local_eval_frequency)

    def continuous_train_and_eval(self, continuous_eval_predicate_fn: Predicate = None) -> tuple[Any, Any]:
        """Trains and evaluates in turns. As in 1.15, the last turn is a full one even if it passes `train_steps`."""
        steps = self._train_steps_per_iteration
        if steps is None:
            steps = 1000 if self._train_steps is None else int(self._train_steps / 10)
        result = exports = checkpoint = None
        while self._goes_on(continuous_eval_predicate_fn, result, checkpoint):
            self._train(steps=steps)
            checkpoint = tf.train.latest_checkpoint(self._estimator.model_dir)
            result = self._evaluate(name="one_pass", checkpoint_path=checkpoint)
            exports = self._maybe_export(result)
        return result, exports

    def continuous_eval(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: Predicate = None,
        name: str = "continuous",
    ) -> None:
        self._continuous_eval(
            self._eval_input_fn,
            name,
            delay_secs,
            throttle_delay_secs,
            evaluate_checkpoint_only_once,
            continuous_eval_predicate_fn,
        )

    def continuous_eval_on_train_data(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        continuous_eval_predicate_fn: Predicate = None,
        name: str = "continuous_on_train_data",
    ) -> None:
        self._continuous_eval(
            self._train_input_fn, name, delay_secs, throttle_delay_secs, True, continuous_eval_predicate_fn, False
        )

    def test(self) -> Any:
        """Trains and evaluates for one step each, and exports."""
        self._train(steps=1)
        result = self._evaluate(name="one_pass", steps=1, hooks=None)
        self._maybe_export(result)
        return result

    def run_std_server(self) -> NoReturn:
        raise Unsupported("The schedule run_std_server starts a parameter server, which is not supported.")

    def _continuous_eval(
        self,
        input_fn: Any,
        name: str,
        delay_secs: float | None,
        throttle_delay_secs: float | None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: Predicate = None,
        export: bool = True,
    ) -> None:
        _wait(self._eval_delay_secs if delay_secs is None else delay_secs)
        period = self._continuous_eval_throttle_secs if throttle_delay_secs is None else throttle_delay_secs
        result: Any = None
        evaluated, next_turn = None, 0.0
        while self._goes_on(continuous_eval_predicate_fn, result, evaluated):
            _wait(next_turn - time.monotonic())
            result, next_turn = {}, time.monotonic() + period
            latest = tf.train.latest_checkpoint(self._estimator.model_dir)
            if latest and not (evaluate_checkpoint_only_once and latest == evaluated):
                result, evaluated = self._evaluate(input_fn=input_fn, name=name, checkpoint_path=latest), latest
                if export:
                    self._maybe_export(result, latest)

    def _goes_on(self, predicate: Predicate, result: Any, checkpoint: Any) -> bool:
        is_wanted = not predicate or call_offering(predicate, {"checkpoint_path": checkpoint}, result)
        return is_wanted and not self._has_training_stopped(result)

    def _has_training_stopped(self, eval_result: Any) -> bool:
        return bool(eval_result and self._train_steps and eval_result.get("global_step", 0) >= self._train_steps)

    def _train_with_validation(self, every_n_steps: int | None) -> tuple[Any, Any]:
        validation = ValidationMonitor(
            input_fn=self._eval_input_fn,
            eval_steps=self._eval_steps,
            every_n_steps=every_n_steps or 0,
            metrics=self._eval_metrics,
            hooks=self._eval_hooks,
            check_interval_secs=self._check_interval_secs,
        )
        self._train_with([validation] if every_n_steps else [])
        result = self._evaluate()
        return result, self._maybe_export(result)

    def _train_with(self, further_monitors: list[Any]) -> None:
        usual = self._train_monitors
        self._train_monitors = usual + further_monitors
        try:
            self.train(delay_secs=0)
        finally:
            self._train_monitors = usual

    def _train(self, **length: Any) -> Any:
        return self._call_train(
            input_fn=self._train_input_fn, hooks=self._train_monitors, saving_listeners=self._saving_listeners, **length
        )

    def _evaluate(self, **changes: Any) -> Any:
        usual = {"input_fn": self._eval_input_fn, "steps": self._eval_steps, "hooks": self._eval_hooks}
        return self._call_evaluate(metrics=self._eval_metrics, **usual | changes)

    def _call_train(self, *, hooks: Any = None, saving_listeners: Any = None, **named: Any) -> Any:
        hooks = replace_monitors_with_hooks(hooks, self._estimator)
        if self._core_estimator_used:
            return self._estimator.train(hooks=hooks, saving_listeners=saving_listeners, **named)
        return self._estimator.fit(monitors=hooks, **named)

    def _call_evaluate(self, *, metrics: Any = None, **named: Any) -> Any:
        return self._estimator.evaluate(**named, **({} if metrics is None else {"metrics": metrics}))

    def _maybe_export(self, eval_result: Any, checkpoint_path: Any = None) -> list[Any]:
        base = os.fsdecode(self._estimator.model_dir)
        return [
            each.export(
                self._estimator,
                os.fsencode(tf.io.gfile.join(base, "export", each.name)),
                checkpoint_path=checkpoint_path,
                eval_result=eval_result,
            )
            for each in self._export_strategies
        ]


class _ExportAfterSaving(tf.train.CheckpointSaverListener):
    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.outcome: tuple[Any, Any] = None, None

    def after_save(self, session: Any, global_step_value: int) -> None:
        checkpoint = tf.train.latest_checkpoint(self._experiment.estimator.model_dir)
        result = self._experiment._evaluate(name="intermediate_export", checkpoint_path=checkpoint)
        self.outcome = result, self._experiment._maybe_export(result, checkpoint)


def _as_tuple(strategies: Any) -> tuple[ExportStrategy, ...]:
    found = (strategies,) if isinstance(strategies, ExportStrategy) else tuple(strategies or ())
    if not all(isinstance(each, ExportStrategy) for each in found):
        raise ValueError(f"export_strategies must be one ExportStrategy or several, not {strategies}.")
    return found


def _wait(seconds: float) -> None:
    if seconds > 0:
        tf.logging.info("The experiment waits for %.0f seconds.", seconds)
        time.sleep(seconds)
