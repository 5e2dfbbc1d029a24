"""`nnunet` against figures of the original trainer, and against the optimizers that it used."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold
from support import reference_arrays as reference

from unet3d import sliding_window
from unet3d.dice import dice_by_class
from unet3d.losses import nnunet_loss
from unet3d.nnunet import inference, model
from unet3d.nnunet.data import fold_of
from unet3d.nnunet.flags import Network, Training
from unet3d.nnunet.network import unet
from unet3d.nnunet.optimizers import Optimizer, learning_rate
from unet3d.nnunet.planning import plans
from unet3d.nnunet.workload import build

v1 = tf.compat.v1
params_of = functools.partial(reference.params_of, build())


def our_name(key):
    return key.removeprefix("model/model/").removesuffix("/.ATTRIBUTES/VARIABLE_VALUE")


def check_logits(logits, expected, stride):
    assert list(logits.shape) == expected["shape"]
    sample = logits[(slice(None), *[slice(None, None, stride)] * (logits.ndim - 2))]
    assert sample.ravel() == pytest.approx(expected["values"], abs=5e-4)


def loss_flags(setting):
    return {name: value for name, value in setting.items() if name != "value"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3d_instance", "2d_instance", "2d_batch", "2d_group", "2d_none"])
def test_network_losses_and_gradients(name):
    figures = reference.figures(f"nnunet/net_{name}")
    params, stride = params_of(**figures["flags"], **figures["config"]), figures["stride"]
    image, labels = (
        reference.image(figures["input_shape"]),
        reference.labels(figures["input_shape"][:-1], params.n_class),
    )
    values = {our_name(key): reference.variable(key, tuple(shape)) for key, shape in figures["variables"].items()}
    levels = plans.levels_of(params.patch_size, params.spacings)
    assert [level.width for level in levels] == figures["filters"]

    with tf.Graph().as_default():
        volumes = v1.placeholder(tf.float32, [None] * (params.dim + 1) + [params.in_channels])
        output = model.model_fn(volumes, None, "infer", params).predictions
        session = reference.session_with(values)

    def logits_of(volume, **flags):
        return inference.logits_of(
            lambda x: session.run(output, {volumes: x}), params_of(**{**params, **flags}), volume
        )

    logits = session.run(output, {volumes: image})
    check_logits(logits, figures["inference_logits"], stride)
    assert dice_by_class(logits.argmax(-1), labels, params.n_class, 1.0) == pytest.approx(
        figures["eval_dice"], abs=1e-3
    )
    if "tta_logits" in figures:
        averaged = logits_of(image, tta=True) if params.dim == 2 else np.stack([logits_of(x, tta=True) for x in image])
        check_logits(averaged, figures["tta_logits"], stride)
    if whole := figures.get("volume_inference"):
        for key, tta in (("logits", False), ("tta_logits", True)):
            flags = {"overlap": whole["overlap"], "blend_mode": whole["blend"], "tta": tta, "sw_batch_size": 3}
            check_logits(logits_of(reference.image(whole["input_shape"])[0], **flags)[None], whole[key], stride)

    with reference.training_graph():
        heads = unet(tf.constant(image), levels, Network.of(params), params.n_class, training=True)
        variables = {each.op.name: each for each in v1.global_variables()}
        assert {n: each.shape for n, each in variables.items()} == {n: value.shape for n, value in values.items()}
        options = [Training.of({**params, **loss_flags(setting)}) for setting in figures["losses"]]
        losses = [model.loss_of_heads(tf.constant(labels), heads, each) for each in options]
        decay = model.weight_decay(params.weight_decay)
        gradients = tf.gradients(losses[0] + decay, [variables[our_name(key)] for key in figures["gradient_l2"]])
        session = reference.session_with(values)
        fetches = [heads, losses, decay, list(map(tf.norm, gradients)), v1.get_collection(v1.GraphKeys.UPDATE_OPS)]
        heads, losses, decay, norms, _ = session.run(fetches)
        for key, expected in figures.get("moving_statistics_after_one_training_pass", {}).items():
            assert session.run(variables[our_name(key)])[:4] == pytest.approx(expected, abs=1e-5)
    for head, expected in zip(heads, figures.get("training_logits", [figures["inference_logits"]]), strict=True):
        check_logits(head, expected, stride)
    assert losses == pytest.approx([setting["value"] for setting in figures["losses"]], abs=1e-4)
    assert decay == pytest.approx(figures["weight_decay_term"], abs=1e-4)
    assert norms == pytest.approx(list(figures["gradient_l2"].values()), rel=1e-2)


def test_the_four_losses_and_the_dice_of_absent_classes():
    figures = reference.figures("nnunet/losses")
    logits = np.reshape(figures["logits"], figures["shape"]).astype(np.float32)
    labels = np.reshape(figures["labels"], figures["shape"][:-1])
    for setting in figures["losses"]:
        pooled, background = loss_flags(setting).values()
        loss = nnunet_loss(tf.constant(labels), tf.constant(logits), pooled=pooled, include_background=background)
        assert float(loss) == pytest.approx(setting["value"], abs=1e-4)
    assert dice_by_class(logits.argmax(-1), labels, 4, 1.0) == pytest.approx(figures["eval_dice"], abs=1e-3)


def test_kernels_strides_and_the_known_plans():
    for plan in reference.figures("nnunet/plans")["plans"]:
        levels = plans.levels_of(plan["patch_size"], plan["spacings"])
        assert [[list(x.kernel) for x in levels], [list(x.stride) for x in levels]] == [
            plan["kernels"],
            plan["strides"],
        ]
        if code := plan["task_code"]:
            known = plans.KNOWN_TASKS[code[:2]].flag_values(int(code[3]))
            assert [list(known["patch_size"]), list(known["spacings"])] == [plan["patch_size"], plan["spacings"]]
            plans.check_plan(known["patch_size"], known["spacings"], deep_supervision=True)


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(1, 900), st.floats(0.3, 8)), min_size=2, max_size=3))
def test_a_derived_patch_fits_its_network_and_the_memory(axes):
    sizes, spacings = zip(*axes, strict=True)
    patch = plans.derived_patch([sizes], spacings)
    plans.check_plan(patch, spacings)
    assert np.prod(patch) <= (128**3 if len(axes) == 3 else 512**2)


def test_sliding_windows():
    figures = reference.figures("nnunet/sliding_window")
    window = figures["patch_size"]
    ramp = np.tensordot([0.1, 0.2, 0.3], np.indices(window), 1)[..., None]
    assert sliding_window.gaussian_weights(window).ravel() == pytest.approx(figures["gaussian_weights"], abs=1e-6)
    for case in figures["cases"]:  # The last two: a volume smaller than the window, and an overlap of 1.
        volume, options = reference.image(case["input_shape"])[0], {"overlap": case["overlap"], "blend": case["blend"]}
        output = sliding_window.in_windows(
            lambda x: np.concatenate([x + ramp, x * ramp], -1), volume, window, **options
        )
        assert output.ravel() == pytest.approx(case["output"], abs=1e-4)
        assert sliding_window.in_windows(np.ones_like, volume, window, **options) == pytest.approx(1)
        for size, side, starts in zip(volume.shape, window, case.get("window_starts", ()), strict=False):
            assert sliding_window.window_starts(max(size, side), side, case["overlap"]) == starts


def test_slices_that_the_strides_do_not_divide_are_padded_and_cut_back():
    volume, seen = reference.image((3, 9, 8, 1)), []
    output = sliding_window.by_slices(lambda x: seen.append(x.shape) or 2 * x, volume, (8, 16), (4, 4), batch_size=2)
    assert seen == [(2, 12, 16, 1), (1, 12, 16, 1)]
    assert np.array_equal(output, 2 * volume)


def rates_at(steps, floor=0.1, **flags):
    options = Training.of(params_of(**flags))
    return [float(learning_rate(tf.constant(step, tf.float64), options, 20000, floor)) for step in steps]


def test_schedules_and_folds():
    schedules, folds = reference.figures("nnunet/schedules_and_folds").values()
    for name in ("poly", "cosine", "cosine_annealing"):
        assert rates_at(schedules["steps"], scheduler=name) == pytest.approx(schedules[name], rel=1e-4, abs=1e-10)
    assert rates_at([0, 19999], scheduler="none") == pytest.approx([3e-4, 3e-4])
    folds["200"] = [held_out.tolist() for _, held_out in KFold(5, shuffle=True, random_state=12345).split(range(200))]
    for count, expected in folds.items():
        cases = [[number] for number in range(int(count))]
        assert [fold_of(cases, params_of(fold=fold)).validation for fold in range(5)] == expected


@pytest.mark.parametrize("floor", [0.1, 0.0])
def test_a_given_peak_decay_is_honoured(floor):
    steps = [0, 5, 10, 29, 30, 70, 150]
    keras = tf.keras.optimizers.schedules.CosineDecayRestarts(3e-4, 10, m_mul=0.5, alpha=floor)
    found = rates_at(steps, floor, cosine_annealing_first_cycle_steps=10, cosine_annealing_peak_decay=0.5)
    assert found == pytest.approx([float(keras(step + 1e-4)) for step in steps], rel=1e-3)


def descend(steps, **flags):
    with tf.Graph().as_default():
        step, x = v1.train.create_global_step(), v1.get_variable("x", initializer=np.float32([1, -2, 3]))
        optimizer = Optimizer(Training.of(params_of(**flags)), tf.constant(0.01), tf.cast(step, tf.float64))
        update = optimizer.minimize(tf.reduce_sum(x**4), step)
        with reference.session_with({}) as session:
            for _ in range(steps):
                session.run(update)
            return session.run(x)


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_adam_and_sgd_are_those_of_keras(name):
    legacy, x = tf.keras.optimizers.legacy, tf.Variable([1.0, -2.0, 3.0])
    optimizer = legacy.Adam(0.01) if name == "adam" else legacy.SGD(0.01, momentum=0.99)
    for _ in range(14):
        optimizer.minimize(lambda: tf.reduce_sum(x**4), [x])
    assert descend(14, optimizer=name) == pytest.approx(x.numpy(), abs=1e-4)


@pytest.mark.parametrize("setting", reference.figures("nnunet/optimizers"))
def test_radam_and_lookahead_are_those_of_tensorflow_addons(setting):
    assert descend(setting["steps"], **setting["flags"]) == pytest.approx(setting["x"], abs=1e-4)
