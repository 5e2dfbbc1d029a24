"""Attaches a `StepHook` to an existing Estimator."""

import copy

import tensorflow as tf

from estimator_harness.engine.core.step_hook import StepHook
from estimator_harness.engine.core.unchecked_scaffold import unchecked_if_safe
from estimator_harness.tf1.internals import without_autograph_within

# The stock summary and logging hooks fetch more on some steps than on others, which can change those steps' rounding.
_STOCK_HOOKS_OFF = {
    "save_checkpoints_steps": None,
    "save_checkpoints_secs": None,
    "save_summary_steps": 0,
    "log_step_count_steps": None,
}


def attach(estimator: tf.estimator.Estimator, hook: StepHook) -> tf.estimator.Estimator:
    """Returns a copy of `estimator` that trains under `hook`. One hook serves one call of `train`.

    The copy keeps the class, `params`, warm start and folder of `estimator`, which is left unchanged. It does not run
    the stock hooks that save checkpoints, write summaries and log. Evaluation, prediction and export are not affected.
    """
    attached, model_fn = copy.copy(estimator), estimator.model_fn
    add_hook = without_autograph_within(lambda spec: _with_hook(spec, hook))
    # An Estimator has no public way to replace its model_fn or its config.
    attached._call_model_fn = lambda features, labels, mode, config: add_hook(model_fn(features, labels, mode, config))
    if any(getattr(estimator._config, name) for name in _STOCK_HOOKS_OFF):
        attached._config = estimator._config.replace(**_STOCK_HOOKS_OFF)
    return attached


def _with_hook(spec: tf.estimator.EstimatorSpec, hook: StepHook) -> tf.estimator.EstimatorSpec:
    if spec.mode != tf.estimator.ModeKeys.TRAIN:
        return spec
    if not hasattr(hook, "spec"):  # Mirrored replicas each return a spec, and the Estimator uses the first.
        hook.spec = spec
    # The hook runs last, so that it sees the variables, changes and stop requests of the model_fn's own hooks.
    return spec._replace(
        training_chief_hooks=(),
        training_hooks=(*spec.training_chief_hooks, *spec.training_hooks, hook),
        scaffold=unchecked_if_safe(spec.scaffold),
    )
