"""`--export_dir`: SavedModels of one checkpoint."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import tensorflow as tf

from estimator_harness.base.console import warn
from estimator_harness.base.lazy import takes
from estimator_harness.base.paths import AnyPath, as_path
from estimator_harness.engine.core.snapshots import GraphState
from estimator_harness.engine.model.workload_model import Model
from estimator_harness.planning.plan import Plan
from estimator_harness.run_folder import files, metrics
from estimator_harness.run_folder.checkpoints import Checkpoint

_SAVED_MODEL = "saved_model.pb"
_KERAS_MARK = "keras_metadata.pb"


def export(plan: Plan, model: Model, checkpoint: Checkpoint) -> list[AnyPath]:
    def check_checkpoint(spec: tf.estimator.EstimatorSpec) -> tf.estimator.EstimatorSpec:
        state = GraphState(spec.scaffold)
        state.check_fits(checkpoint.prefix, plan.workload.training_only)
        return spec._replace(scaffold=tf.compat.v1.train.Scaffold(saver=state.saver, copy_from_scaffold=spec.scaffold))

    assert plan.workload.exports is not None
    estimator = model.estimator(check_checkpoint)
    folders = []
    further = {}
    if takes(plan.workload.exports, "results"):
        is_own = checkpoint.folder == plan.checkpoint_dir
        further["results"] = (is_own and metrics.evaluation_at(plan.model_dir, checkpoint.step)) or {}
    for form in plan.workload.exports(plan.settings, plan.data, **further):
        base = as_path(plan.settings.export_dir) / form.folder
        in_place = isinstance(base, Path) and form.timestamped
        # The Estimator renames the finished folder, which not every file system can. So a URL gets a copy.
        with contextlib.nullcontext(str(base)) if in_place else tempfile.TemporaryDirectory() as local:
            receiver_fn, prefix = form.serving_input_receiver_fn, str(checkpoint.prefix)
            written = Path(os.fsdecode(estimator.export_saved_model(local, receiver_fn, checkpoint_path=prefix)))
            if form.afterwards:
                form.afterwards(written, model.job_params(checkpoint.step))
            folders.append(base / written.name if form.timestamped else base)
            if not in_place:
                _copy(written, folders[-1])
    return folders


def _copy(folder: Path, target: AnyPath) -> None:
    if (target / _KERAS_MARK).exists():
        _set_aside(target)
    # Servers take saved_model.pb to mean that the rest is there.
    (target / _SAVED_MODEL).unlink(missing_ok=True)
    for source in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda path: path.name == _SAVED_MODEL):
        files.copy(source, target / str(source.relative_to(folder)))


def _set_aside(export: AnyPath) -> None:
    """An original trainer's, whose signature its clients may rely on."""
    places = (export.parent / f"{export.name}.original{number or ''}" for number in itertools.count())
    files.move(export, place := next(place for place in places if not place.exists()))
    warn(f"The Keras model that was in {export} is now in {place}.")
