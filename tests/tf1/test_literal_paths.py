"""Folders whose names TensorFlow would take for glob patterns."""

import json
import shutil

import pytest
import tensorflow as tf
from support.command_line import TOY, differing_weights, saved_steps, toy, write_weights

v1 = tf.compat.v1


@pytest.mark.slow
def test_a_run_resumes_evaluates_and_gives_a_warm_start(unbroken, tmp_path):
    home = tmp_path / "sweep [a]"
    home.mkdir()
    run, options = home / "lr[0.1]*?", {"cwd": home, "env": {"TMPDIR": str(tmp_path)}}
    toy(run.name, "--seed=0", "--epochs=2", **options)
    assert "Resuming from step 5" in toy(run, "--seed=0", "--epochs=4", **options).stderr
    assert not differing_weights(run, unbroken)
    best = json.loads(toy(run / "best", "--eval_only", **options).stdout)
    assert best["error"] == min(json.loads((run / "best" / "best_checkpoints").read_text()).values())
    done = toy("next", f"--start_from={run}", "--steps=1", workload=f"{TOY}:with_warm_start", **options)
    assert "Loaded 1 variables" in done.stderr


@pytest.mark.parametrize("name", ["lr[1]", "lr*", "lr?", "l\\r1"])
def test_a_stock_saver_finds_and_prunes_only_its_own_checkpoints(tmp_path, name):
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.get_variable("weight", initializer=0)
        for folder in (tmp_path / "lr1", tmp_path / name):
            folder.mkdir()
            saver = v1.train.Saver(max_to_keep=2 if folder.name == "lr1" else 1, sharded=True)
            for step in (1, 2):
                weight.load(step, session)
                saver.save(session, f"{folder}/model.ckpt", step)
        weight.load(0, session)
        saver.restore(session, tf.train.latest_checkpoint(str(tmp_path / name)))
        assert session.run(weight) == 2
    assert (saved_steps(tmp_path / "lr1"), saved_steps(tmp_path / name)) == ([1, 2], [2])
    assert len(v1.gfile.Glob(f"{tmp_path / name}/model.ckpt-*")) == 3


def test_a_checkpoint_with_such_a_name_initializes_a_model_whose_export_loads(tmp_path):
    write_weights(prefix := tmp_path / "model[best]", {"weight": 3.0})
    with tf.Graph().as_default(), v1.Session() as session:
        weight = v1.get_variable("weight", [])
        v1.train.init_from_checkpoint(str(prefix), {"weight": weight})
        session.run(weight.initializer)
        v1.saved_model.simple_save(session, export := str(tmp_path / "export[1]"), {"x": weight}, {"y": weight})
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], export)
        assert session.run(v1.global_variables()) == [3]


def test_an_object_based_checkpoint_is_restored(tmp_path):
    tf.train.Checkpoint(weight=tf.Variable(3)).write(str(tmp_path / "saved" / "model"))
    folder = shutil.move(tmp_path / "saved", tmp_path / "run[1]")
    tf.train.Checkpoint(weight=(weight := tf.Variable(0))).read(f"{folder}/model")
    assert weight.numpy() == 3
