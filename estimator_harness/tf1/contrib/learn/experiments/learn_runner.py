"""Builds an `Experiment` and runs one of its schedules."""

from collections.abc import Callable
from typing import Any

from estimator_harness.tf1.contrib.learn.experiments.experiment import Experiment
from estimator_harness.tf1.contrib.learn.run_config import RunConfig


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: Any = None,
    schedule: str | None = None,
    run_config: RunConfig | None = None,
    hparams: Any = None,
) -> Any:
    if run_config is not None and output_dir is None:
        experiment = _built_with(experiment_fn, run_config, hparams)
    elif output_dir and run_config is None and hparams is None:
        experiment = experiment_fn(output_dir=output_dir)
    else:
        raise ValueError("Give learn_runner.run either an output_dir, or a run_config and any hparams.")
    if not isinstance(experiment, Experiment):
        raise TypeError(f"The experiment_fn must return an Experiment, not {type(experiment).__name__}.")
    schedule = schedule or "train_and_evaluate"
    if not hasattr(experiment, schedule):
        known = [name for name in dir(experiment) if name[0] != "_" and callable(getattr(experiment, name))]
        raise ValueError(f"There is no schedule {schedule!r}. The experiment has {', '.join(known)}.")
    return getattr(experiment, schedule)()


def _built_with(experiment_fn: Callable[..., Experiment], run_config: RunConfig, hparams: Any) -> Experiment:
    if not isinstance(run_config, RunConfig) or not run_config.model_dir:
        raise ValueError("run_config must be a tf.contrib.learn.RunConfig with a model_dir.")
    expected = run_config.uid()
    experiment = experiment_fn(run_config, hparams)
    if isinstance(experiment, Experiment):
        used = experiment.estimator.config
        if not isinstance(used, RunConfig) or used.uid() != expected:
            raise RuntimeError("The experiment_fn must pass its run_config to the Estimator, as config.")
    return experiment
