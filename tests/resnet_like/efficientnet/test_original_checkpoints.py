"""Tests the import of object-based checkpoints and SavedModels, which Keras writes here as NVIDIA's trainer does."""

import re

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import cli, contents, refusal, saved_steps, weights
from support.tiny_data import jpeg
from support.tiny_efficientnet import summaries, tiny_efficientnet

from resnet_like.data.pixels.geometry import RawPixels
from resnet_like.data.pixels.preprocessing import for_evaluation

layers, legacy = tf.keras.layers, tf.keras.optimizers.legacy
IMAGES = tf.stack([for_evaluation(jpeg(100 + index), RawPixels(24, 24), "") for index in range(10)])


def keras_network():
    """Builds the network of tiny.yaml in Keras."""

    def unit(x, name, width, size, stride=1, activated=True):
        common = {"padding": "same", "use_bias": False, "name": f"{name}_conv2d"}
        convolution = layers.Conv2D(width, size, stride, **common) if width else layers.DepthwiseConv2D(size, **common)
        x = layers.BatchNormalization(epsilon=0.001, name=f"{name}_bn")(convolution(x))
        return layers.Activation("swish")(x) if activated else x

    pixels = layers.Input((None, None, 3))
    x = unit((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], "stem", 8, 3, 2)
    x = x + unit(x, "stack_0/block_0/project", 8, 3)
    x = unit(unit(x, "stack_1/block_0/expand", 16, 3, 2), "stack_1/block_0/project", 16, 1, activated=False)
    wide = unit(unit(x, "stack_2/block_0/expand", 32, 1), "stack_2/block_0/depthwise", None, 3)
    gate = layers.GlobalAveragePooling2D(keepdims=True)(wide)
    gate = layers.Conv2D(4, 1, activation="swish", name="stack_2/block_0/se_reduce_conv2d")(gate)
    gate = layers.Conv2D(32, 1, activation="sigmoid", name="stack_2/block_0/se_expand_conv2d")(gate)
    x = x + unit(wide * gate, "stack_2/block_0/project", 16, 1, activated=False)
    x = layers.GlobalAveragePooling2D()(unit(x, "top", 16, 1))
    return tf.keras.Model(pixels, layers.Dense(4, activation="softmax", name="logits")(x))


class Averaging(legacy.Optimizer):
    def __init__(self, inner):
        super().__init__("moving_average")
        self._track_trackable(inner, "awg_optimizer")

    def get_config(self):
        return {}


class Trainer(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.model = keras_network()

    def call(self, features):
        return self.model(features["image"])


@pytest.fixture(scope="module")
def original():
    """Provides a Keras model with realistic weights, its RMSprop after one update, and a moving average of it."""
    trainer, rng = Trainer(), np.random.RandomState(0)
    trainer.model.set_weights(
        [
            rng.uniform(0.5, 1.5, w.shape) if "variance" in w.name else rng.normal(0, 0.4, w.shape)
            for w in trainer.weights
        ]
    )
    plain = legacy.RMSprop(1e-9, momentum=0.9)
    plain.apply_gradients((tf.fill(each.shape, 0.5), each) for each in trainer.trainable_weights)
    averaging = Averaging(plain)
    for each in trainer.weights:
        averaging.add_slot(each, "average", each * 0.9)
    for optimizer in (plain, averaging):
        optimizer.iterations.assign(16)
    return trainer, plain, averaging


def write(prefix, trainer, optimizer=None):
    parts = {"optimizer": optimizer} if optimizer else {}
    tf.train.Checkpoint(model=trainer.model, **parts).write(str(prefix))
    (prefix.parent / "checkpoint").write_text(f'model_checkpoint_path: "{prefix.name}"\n')


def loss_of(model, factor=1.0):
    stored = model.get_weights()
    model.set_weights([factor * each for each in stored])
    errors = tf.keras.losses.categorical_crossentropy(np.eye(4)[np.arange(10) % 4], model(IMAGES), label_smoothing=0.1)
    squares = sum(np.sum(w**2) for w in model.weights if re.search("/(kernel|bias):", w.name))
    model.set_weights(stored)
    return float(np.mean(errors) + 5e-6 * squares)


def test_evaluation_gives_keras_s_losses_with_both_sets_of_weights(original, numbered, run):
    trainer, plain, averaging = original
    write(run / "model.ckpt-0009", trainer, plain)
    flags = tiny_efficientnet(numbered, run, "--mode=eval", "--moving_average_decay=0.9999")
    assert "has no averages" in cli(*flags).stderr
    write(run / "model.ckpt-0010", trainer, averaging)
    before = contents(run)
    cli(*flags)
    expected = [loss_of(trainer.model, factor) for factor in (1, 0.9, 1)]
    assert [each["eval_loss"] for each in summaries(run)] == pytest.approx(expected, rel=1e-5)
    assert contents(run) == before


def test_a_saved_model_is_read_by_its_variables_names(original, numbered, run):
    trainer = original[0]
    trainer({"image": IMAGES})
    trainer.save(str(run / "savedmodel"), save_traces=False)
    cli(*tiny_efficientnet(numbered, run, "--mode=eval", "--weights_format=saved_model"))
    assert summaries(run)[0]["eval_loss"] == pytest.approx(loss_of(trainer.model), rel=1e-5)


@pytest.mark.slow
def test_a_resume_imports_once_with_slots_and_averages_and_prunes_no_original(original, numbered, run):
    trainer, _, averaging = original
    write(run / "model.ckpt-0002", trainer, averaging)
    (run / "params.yaml").write_text("lr_init: 0.005\n")
    originals = {name: content for name, content in contents(run).items() if "ckpt-" in name}
    flags = tiny_efficientnet(numbered, run, "--mode=train", "--max_epochs=3", "--moving_average_decay=0.9")
    assert "Resuming from step 16 of 24" in cli(*flags).stderr
    imported = weights(run / "model.ckpt-16")
    assert imported["top_conv2d/kernel/rms"] == pytest.approx(0.025)
    np.testing.assert_allclose(imported["top_bn/moving_mean/average"], 0.9 * imported["top_bn/moving_mean"], rtol=1e-6)
    assert "Importing" not in cli(*flags, "--keep_checkpoint_max=1", "--dry_run").stderr
    assert (run / "params.original.yaml").read_text() == "lr_init: 0.005\n"
    assert saved_steps(run) == [2, 16, 24]
    assert contents(run).items() >= originals.items()


def test_a_warm_start_from_bare_weights(original, folders, run, tmp_path):
    write(tmp_path / "published" / "b0_ckpt-0500", original[0])
    (tmp_path / "published" / "checkpoint").unlink()
    cli(*tiny_efficientnet(folders, run, "--mode=train", f"--pmcp={tmp_path / 'published'}"))
    start = weights(run / "model.ckpt-0")
    for each in original[0].weights:
        assert (start[each.name.removesuffix(":0")] == each.numpy()).all() != each.name.startswith("logits")


def test_what_does_not_fit_is_refused(original, numbered, run):
    flags = tiny_efficientnet(numbered, run, "--max_epochs=3")
    write(run / "model.ckpt-0001", original[0])
    assert "holds weights but no optimizer" in refusal(*flags)
    assert "has 19 layers with weights, and this network 281" in refusal(*flags, "--mparams=", "--mode=eval")
    write(run / "model.ckpt-0002", *original[:2])
    assert re.search(r"it lacks \S+/m;", refusal(*flags, "--optimizer=adam"))
    (run / "model.ckpt-0002.data-00000-of-00001").write_bytes(b"cut")
    assert "model.ckpt-0002 is damaged" in refusal(*flags)
    write(run / "model.ckpt-1000", *original[:2])
    assert "Put a 0 before that number" in refusal(*flags)
