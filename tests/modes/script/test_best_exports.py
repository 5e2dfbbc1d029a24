"""A `BestExporter` across launches. Each launch is a new exporter, and the Estimator only writes folders."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from estimator_harness import enable_estimator
from estimator_harness.modes.script import best_exports

LOSSES = {10: 0.5, 20: 0.7, 30: 0.4, 40: 0.2, 50: 0.3}


class Killed(BaseException):
    pass


class Estimator:
    """Writes exports that hold their step, and is killed at the given one of its moments."""

    def __init__(self, model_dir, kill_at=None):
        self.model_dir, self._kill_at, self._moments = str(model_dir), kill_at, itertools.count()

    def moment(self):
        if next(self._moments) == self._kill_at:
            raise Killed

    def export_saved_model(self, folder, receiver, *, checkpoint_path, **options):
        self.moment()
        version = 1 + max((int(path.name) for path in Path(folder).glob("[0-9]*")), default=10**9)
        temporary = Path(folder, f"temp-{version}")
        temporary.mkdir(parents=True)
        (temporary / "step").write_text(checkpoint_path.rpartition("-")[2])
        self.moment()
        export = temporary.rename(Path(folder, str(version)))
        self.moment()
        return bytes(export)


@pytest.fixture(autouse=True)
def api(monkeypatch):
    enable_estimator()
    import tensorflow_estimator

    api = tensorflow_estimator.estimator
    for kind in (api.BestExporter, api.FinalExporter, api.LatestExporter):
        monkeypatch.setattr(kind, "export", kind.export)
    best_exports._patch(tensorflow_estimator)
    return api


def offer(exporter, estimator, step, loss):
    result = {"loss": np.float32(loss), "global_step": np.int64(step)}
    folder = estimator.model_dir
    return exporter.export(estimator, f"{folder}/export/best", f"{folder}/model.ckpt-{step}", result, True)


def exported(run):
    return [int((folder / "step").read_text()) for folder in sorted((run / "export" / "best").iterdir())]


@pytest.mark.parametrize(("kept", "expected"), [(1, [40]), (2, [30, 40]), (None, [10, 30, 40])])
def test_a_kill_at_any_moment_leaves_the_exports_of_an_unbroken_run(api, tmp_path, monkeypatch, kept, expected):
    collect = api.BestExporter._garbage_collect_exports

    def collect_between_moments(self, folder):
        estimator.moment()
        collect(self, folder)
        estimator.moment()

    monkeypatch.setattr(api.BestExporter, "_garbage_collect_exports", collect_between_moments)
    for kill_at in range(15):
        run, kills = tmp_path / str(kill_at), 0
        estimator, exporter = Estimator(run, kill_at), api.BestExporter(exports_to_keep=kept)
        for step, loss in LOSSES.items():
            try:
                offer(exporter, estimator, step, loss)
            except Killed:
                kills, exporter = kills + 1, api.BestExporter(exports_to_keep=kept)
                assert offer(exporter, estimator, step, loss)
        assert (kills, exported(run)) == (1, expected)


def test_its_own_comparison_holds_in_a_moved_folder_and_after_training_goes_back(api, tmp_path):
    def exporter():
        return api.BestExporter(
            event_file_pattern=None,
            compare_fn=lambda best_eval_result, current_eval_result: (
                best_eval_result["loss"] < current_eval_result["loss"]
            ),
        )

    for step in (10, 20):
        offer(exporter(), Estimator(tmp_path / "a"), step, LOSSES[step])
    moved = (tmp_path / "a").rename(tmp_path / "b")
    for step, loss in LOSSES.items():
        offer(exporter(), Estimator(moved), step, loss)
        assert exported(moved) == [10, 20]


def test_a_best_result_without_an_export_is_forgotten(api, run):
    offer(api.BestExporter(), Estimator(run), 10, 0.5)
    with pytest.raises(Killed):
        offer(api.BestExporter(), Estimator(run, kill_at=1), 20, 0.1)
    offer(api.BestExporter(), Estimator(run), 30, 0.4)
    assert exported(run) == [10, 30]
    shutil.rmtree(run / "export")
    offer(api.BestExporter(), Estimator(run), 40, 0.9)
    assert exported(run) == [40]


@pytest.mark.parametrize(
    ("has_export", "loss", "expected"), [(True, 0.6, [10]), (True, 0.4, [10, 30]), (False, 0.6, [30])]
)
def test_without_a_record_the_event_files_of_this_evaluation_count(api, run, has_export, loss, expected):
    for name, losses in {"eval_held_out": {10: 0.5, 20: 0.7, 30: loss}, "eval": {10: 0.01, 30: 0.01}}.items():
        with tf.Graph().as_default(), tf.compat.v1.summary.FileWriter(str(run / name)) as writer:
            for step, value in losses.items():
                writer.add_summary(tf.compat.v1.Summary(value=[{"tag": "loss", "simple_value": value}]), step)
    if has_export:
        Estimator(run).export_saved_model(run / "export" / "best", None, checkpoint_path="model.ckpt-10")
    offer(api.BestExporter(), Estimator(run), 30, loss)
    assert exported(run) == expected


@pytest.mark.parametrize("kind", ["LatestExporter", "FinalExporter"])
def test_the_other_exporters_clear_a_half_written_export(api, run, kind):
    with pytest.raises(Killed):
        offer(getattr(api, kind)("best", None), Estimator(run, kill_at=1), 10, 0.5)
    offer(getattr(api, kind)("best", None), Estimator(run), 10, 0.5)
    assert exported(run) == [10]


def test_real_exports_follow_each_other_within_a_second(api, run):
    def model_fn(features, mode):
        weight = tf.compat.v1.get_variable("weight", initializer=1.0)
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        return api.EstimatorSpec(mode, features["x"] * weight, weight * 1, step)

    def receiver():
        inputs = {"x": tf.compat.v1.placeholder(tf.float32, [None])}
        return api.export.ServingInputReceiver(inputs, inputs)

    estimator = api.Estimator(model_fn, str(run)).train(lambda: {"x": tf.ones([1])}, steps=1)
    made = [offer(api.BestExporter("best", receiver, exports_to_keep=1), estimator, 1, loss) for loss in (2, 1, 3)]
    assert (made[2], [bytes(path) for path in (run / "export" / "best").iterdir()]) == (None, [made[1]])
