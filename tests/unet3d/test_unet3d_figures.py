"""`unet3d` against figures of the original trainer."""

import numpy as np
import pytest
import tensorflow as tf
from support import reference_arrays as reference

from unet3d.losses import unet3d_loss
from unet3d.unet import inference, model
from unet3d.unet.flags import Network
from unet3d.unet.metric_names import BRATS_CLASSES
from unet3d.unet.original.scores import hard_mask, original_scores
from unet3d.unet.workload import build

v1 = tf.compat.v1
NORMS = ("instancenorm", "batchnorm", "groupnorm")


def params_of(**values):
    return reference.params_of(build(), n_class=4, class_names=BRATS_CLASSES, **values)


def check_losses(expected, labels, probabilities):
    for variant, by_kind in expected.items():
        for kind, value in by_kind.items():
            arguments = tf.constant(labels), tf.constant(probabilities), kind
            loss = unet3d_loss(*arguments, include_background=variant == "with_background")
            assert float(loss) == pytest.approx(value, abs=1e-4)


def check_outputs(expected, logits, labels, stride):
    probabilities = tf.nn.softmax(logits).numpy()
    sample = probabilities[:, ::stride, ::stride, ::stride].ravel()
    assert sample == pytest.approx(expected["probabilities"], abs=5e-4)
    assert probabilities.mean(axis=(0, 1, 2, 3), dtype=float) == pytest.approx(expected["class_means"], abs=5e-4)
    assert np.bincount(logits.argmax(-1).ravel()) == pytest.approx(expected["argmax_counts"], abs=1e-3 * labels.size)
    check_losses(expected["losses"], labels, probabilities)


def scores(logits, labels, params):
    masks = hard_mask(logits, params.revision)
    return np.mean([original_scores(*pair, params) for pair in zip(masks, labels, strict=True)], axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", [norm + revision for norm in NORMS for revision in ("", "_2020")])
def test_network_losses_scores_and_first_step(name):
    figures = reference.figures(f"unet3d/{name}")
    params = params_of(**figures["flags"], revision=figures["revision"])
    image, labels = reference.image(figures["input_shape"]), reference.labels(figures["input_shape"][:-1], 4)
    values = {name: reference.variable(name, tuple(shape)) for name, shape in figures["variables"].items()}

    with tf.Graph().as_default():  # As it predicts: without knowing the size.
        volumes = v1.placeholder(tf.float32, [None, None, None, None, 4])
        output = model.unet(volumes, Network.of(params), 4, training=False)
        assert {each.op.name: each.shape.as_list() for each in v1.global_variables()} == figures["variables"]
        assert sum(each.shape.num_elements() for each in v1.trainable_variables()) == figures["trainable_parameters"]
        with reference.session_with(values) as session:
            logits = session.run(output, {volumes: image})
    check_outputs(figures["inference"], logits, labels, figures["stride"])
    assert scores(logits, labels, params) == pytest.approx(list(figures["eval_dice"].values()), abs=1e-3)

    with reference.training_graph() as graph:
        v1.train.create_global_step()
        spec = model.model_fn(tf.constant(image), tf.constant(labels), "train", params)
        updates = {
            op.inputs[0].op.name: op.inputs[-1] for op in graph.get_operations() if op.type == "ResourceApplyAdam"
        }
        norms = {name: tf.norm(updates[name]) for name in figures["first_step"]["gradient_l2"]}
        output = next(op.inputs[0] for op in graph.get_operations() if op.type == "Softmax")
        moving = [each for each in v1.global_variables() if "moving_" in each.op.name]
        with reference.session_with(values) as session:
            before, logits, gradients, _ = session.run([spec.loss, output, norms, spec.train_op])
            after, moved = session.run([spec.loss, moving])
    check_outputs(figures.get("training", figures["inference"]), logits, labels, figures["stride"])
    assert before == pytest.approx(figures["first_step"]["loss_before"], abs=1e-4)
    assert after == pytest.approx(figures["first_step"]["loss_after"], abs=1e-3)
    assert gradients == pytest.approx(figures["first_step"]["gradient_l2"], rel=5e-2 if "instance" in name else 1e-2)
    # The original never updated its moving statistics.
    assert len(moving) == (44 if "batch" in name else 0)
    assert all((now != values[each.op.name]).any() for each, now in zip(moving, moved, strict=True))


def test_losses_and_scores_are_per_sample():
    figures = reference.figures("unet3d/losses")
    probabilities = np.reshape(figures["probabilities"], figures["shape"]).astype(np.float32)
    labels = np.reshape(figures["labels"], figures["shape"][:-1]).astype(np.uint8)
    check_losses(figures["losses"], labels, probabilities)
    found = scores(probabilities, labels, params_of())
    assert found == pytest.approx(list(figures["eval_dice"].values()), abs=1e-3)


def test_a_class_that_is_rightly_absent_is_left_out_except_in_the_original_s_log():
    mask = np.array([0, 1, 2, 2])
    assert list(inference.scores_of(mask, mask, params_of()).values()) == pytest.approx(
        [1, 1, np.nan, 1, 1], nan_ok=True
    )
    assert original_scores(mask, mask, params_of()) == [1, 1, 0, 1]


def test_the_background_joins_the_loss_and_not_the_scores():
    mask, labels = np.array([0, 0, 0, 1, 2, 3]), np.array([0, 0, 1, 1, 2, 0])
    found = inference.scores_of(mask, labels, params_of(include_background=True))
    assert list(found.values()) == pytest.approx([2 / 3, 1, 0, 5 / 9, 2 / 3])


def test_the_latest_schedule_never_reaches_the_base_rate():
    steps = [0, 8000, 8001, 12000, 12001]
    rates = {
        r: [float(model.learning_rate(tf.constant(s, tf.int64), params_of(revision=r))) for s in steps]
        for r in ("latest", "2020")
    }
    assert rates == {"latest": pytest.approx([5e-5, 5e-5, 4e-5, 4e-5, 1e-5]), "2020": pytest.approx([2e-4] * 5)}
    on_eight = params_of(replica_count=8)
    shared = [float(model.learning_rate(tf.constant(step, tf.int64), on_eight)) for step in (1000, 1001, 1501)]
    assert shared == pytest.approx([5e-5, 4e-5, 1e-5])
