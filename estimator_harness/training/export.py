"""`--export_dir`: SavedModels of one checkpoint."""

import os
from pathlib import Path

import tensorflow as tf

from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder.checkpoints import Checkpoint
from estimator_harness.training.model import Model
from estimator_harness.training.weights import GraphState


def export(plan: Plan, model: Model, checkpoint: Checkpoint) -> list[Path]:
    def check_checkpoint(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
        state = GraphState(spec.scaffold)
        state.check_fits(checkpoint.prefix, plan.workload.training_only)
        return spec._replace(scaffold=tf.compat.v1.train.Scaffold(saver=state.saver, copy_from_scaffold=spec.scaffold))

    assert plan.workload.exports is not None
    estimator = model.estimator(check_checkpoint)
    folders = []
    for form in plan.workload.exports(plan.settings, plan.data):
        base = Path(plan.settings.export_dir).expanduser() / form.folder
        written = estimator.export_saved_model(
            str(base), form.serving_input_receiver_fn, checkpoint_path=str(checkpoint.prefix)
        )
        folders.append(Path(os.fsdecode(written)))
        if form.afterwards:
            form.afterwards(folders[-1], model.config.session_config)
    return folders
