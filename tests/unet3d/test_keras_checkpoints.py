"""Object-based checkpoints as the original nnU-Net writes them, made here by TensorFlow's own classes."""

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import cli, contents, refusal, rows, saved_steps, weights
from support.tiny_volumes import logged, tiny_nnunet


def write_keras_checkpoint(prefix, values, *, optimizer=None, nested_norms=False, step=120, best=0.6):
    root = tf.train.Checkpoint(model=tf.train.Checkpoint())
    variables = {}
    for name, value in values.items():
        *parents, leaf = (name.replace("/norm/", "/norm/instance_norm/") if nested_norms else name).split("/")
        holder = root.model
        for parent in parents:
            if not hasattr(holder, parent):
                setattr(holder, parent, tf.train.Checkpoint())
            holder = getattr(holder, parent)
        variables[name] = tf.Variable(value)
        setattr(holder, leaf, variables[name])
    parts = {"optimizer": optimizer} if optimizer else {}
    if optimizer:
        optimizer.apply_gradients((tf.fill(each.shape, 0.5), each) for each in variables.values())
    scores = tf.train.Checkpoint(dice_max_weight=tf.Variable(best))
    tf.train.Checkpoint(model=root, step=tf.Variable(step), dice_max=scores, **parts).write(str(prefix))
    (prefix.parent / "checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')


@pytest.fixture(scope="module")
def network(segmenter):
    stored = weights(segmenter[0] / "ckpt")
    return {name: value for name, value in stored.items() if name.endswith(("kernel", "bias", "gamma", "beta"))}


@pytest.mark.parametrize("nested_norms", [False, True])
def test_both_forms_of_keys_evaluate_alike(segmenter, network, task, tmp_path, run, nested_norms):
    write_keras_checkpoint(tmp_path / "best" / "ckpt-best-3", network, nested_norms=nested_norms)
    before = contents(tmp_path / "best")
    cli(*tiny_nnunet(task, run, "--exec-mode=evaluate", f"--ckpt-dir={tmp_path}/best"))
    assert logged(run / "dllogger.json")[-1][1]["eval_dice_nobg"] == rows(segmenter[0], "eval")[-1]["mean_dice"]
    assert contents(tmp_path / "best") == before


def test_a_variable_that_is_left_over_or_unrestored_is_an_error(network, task, run):
    flags = tiny_nnunet(task, run, "--exec-mode=evaluate")
    write_keras_checkpoint(run / "ckpt" / "ckpt-last-1", network, nested_norms=True)
    assert "Use --norm=instance" in refusal(*flags, "--norm=group")
    write_keras_checkpoint(run / "ckpt" / "ckpt-last-2", network)
    assert "The checkpoint that was imported does not fit" in refusal(*flags, "--norm=none")
    write_keras_checkpoint(run / "ckpt" / "ckpt-last-10", {n: v for n, v in network.items() if "gamma" not in n})
    assert "/norm/gamma" in refusal(*flags)
    (run / "ckpt" / "ckpt-last-10.data-00000-of-00001").write_bytes(b"cut")
    assert "ckpt-last-10 is damaged" in refusal(*flags)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_a_resume_imports_once_with_the_slots_and_the_best_score(network, task, run, name):
    legacy = tf.keras.optimizers.legacy
    optimizer = legacy.Adam(1e-9) if name == "adam" else legacy.SGD(1e-3, momentum=0.99)
    write_keras_checkpoint(run / "ckpt" / "ckpt-last-7", network, optimizer=optimizer, best=1.0)
    write_keras_checkpoint(run / "ckpt" / "best" / "ckpt-best-4", network, best=1.0)
    originals = {name: content for name, content in contents(run / "ckpt").items() if "ckpt-" in name}
    flags = tiny_nnunet(task, run, "--resume-training", f"--optimizer={name}", "--keep_checkpoint_max=3")
    other = "sgd" if name == "adam" else "adam"
    assert "it lacks" in refusal(*flags, f"--optimizer={other}", "--epochs=61")

    assert "Importing" in cli(*flags, "--epochs=61").stderr
    slot, value = ("m", 0.05) if name == "adam" else ("momentum", -5e-4)
    assert weights(run / "ckpt" / "model.ckpt-120")[f"bottleneck/conv1/conv/kernel/{slot}"] == pytest.approx(
        value, rel=1e-5
    )
    assert "Importing" not in cli(*flags, "--epochs=64").stderr
    assert (saved_steps(run / "ckpt"), saved_steps(run / "ckpt" / "best")) == ([124, 126, 128], [])
    assert logged(run / "dllogger.json")[-1][1]["dice"] == 1
    assert contents(run / "ckpt").items() >= originals.items()

    cli(*tiny_nnunet(task, run, "--epochs=1"))
    (shelf,) = (run / "previous").iterdir()
    assert contents(shelf / "ckpt").items() >= originals.items()
    assert not np.any(["ckpt-last" in name or "ckpt-best" in name for name in contents(run / "ckpt")])


@pytest.mark.slow
def test_clean_takes_the_original_s_folder_for_a_run_and_forgets_its_best_score(network, task, run):
    write_keras_checkpoint(run / "ckpt" / "ckpt-last-7", network, best=1.0)
    write_keras_checkpoint(run / "ckpt" / "best" / "ckpt-best-4", network, best=1.0)
    cli(*tiny_nnunet(task, run, "--epochs=1", "--skip_eval=1", "--clean"))
    cli(*tiny_nnunet(task, run, "--epochs=2", "--skip_eval=1", "--resume-training"))
    assert (saved_steps(run / "ckpt" / "best"), list(run.rglob("ckpt-*"))) == ([4], [])
