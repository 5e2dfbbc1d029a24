"""Compares EfficientNet's numbers with the outputs of NVIDIA's trainer in tests/reference, and with its formulas."""

import math

import numpy as np
import pytest
import tensorflow as tf
from support.reference_arrays import figures, generator, session_with

from resnet_like.data.pixels.geometry import RawPixels
from resnet_like.data.pixels.preprocessing import for_evaluation
from resnet_like.efficientnet import flags
from resnet_like.efficientnet.architecture import architecture_of
from resnet_like.efficientnet.config import ACTIVATIONS, model_config
from resnet_like.efficientnet.gradients import Pass, accumulated
from resnet_like.efficientnet.model import measures_of
from resnet_like.efficientnet.network import activation_named, efficientnet
from resnet_like.efficientnet.optimizers import Optimizer, learning_rate
from resnet_like.efficientnet.stages import stage_at, stages_of
from resnet_like.efficientnet.workload import build
from resnet_like.keys import Keys
from resnet_like.layers import BatchNorm, conv

v1 = tf.compat.v1


def parse(line=""):
    return build().flag_set().parse(line.split())


def config_of(cfg, mparams=""):
    return model_config({"cfg": cfg, "mparams": mparams})


def generated(name, shape, depthwise_gain):
    kind, rng = name.rpartition("/")[2], generator(name)
    if kind == "kernel":
        gain = 2 if "project" not in name else 1 if "block_0/" in name else 0.1
        return rng.standard_normal(shape) * math.sqrt(gain / math.prod(shape[:-1]))
    if kind == "depthwise_kernel":
        return rng.standard_normal(shape) * math.sqrt(depthwise_gain / shape[0] ** 2)
    return rng.uniform(*((0.8, 1.2) if kind in ("gamma", "moving_variance") else (-0.1, 0.1)), shape)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["b0", pytest.param("v2_s", marks=pytest.mark.full_size)])
def test_efficientnet(name):
    reference = figures(f"efficientnet/{name}")
    shapes = {name: entry["shape"] for name, entry in reference["variables"].items()}
    pixels = np.float32(generator("input").uniform(0, 255, reference["input_shape"]) * [[[[1]]], [[[0.5]]]])
    config = config_of(name, "num_classes=10,dropout_rate=0,drop_connect_rate=0")
    with tf.Graph().as_default(), v1.variable_scope("", reuse=v1.AUTO_REUSE):
        logits = efficientnet(tf.constant(pixels), config).logits
        trained, norm = efficientnet(tf.constant(pixels), config, Keys(tf.zeros(2, tf.int64)))
        assert [(v.op.name, v.shape.as_list()) for v in v1.global_variables()] == list(shapes.items())
        assert sum(v.shape.num_elements() for v in v1.trainable_variables()) == reference["trainable_parameters"]
        penalty = measures_of(tf.zeros([2, 10]), logits, flags.Optimization(label_smoothing=0))[0]
        session = session_with({n: generated(n, shape, reference["depthwise_gain"]) for n, shape in shapes.items()})
        logits, penalty = session.run([logits, penalty])
        trained, _ = session.run([trained, norm.updates()])
        statistics = session.run({k: v1.get_variable(f"top_bn/{k}") for k in reference["top_bn_after_training_pass"]})
    np.testing.assert_allclose(logits, reference["logits"], atol=reference["logits_atol"])
    np.testing.assert_allclose(trained, reference["training_logits"], atol=reference["training_logits_atol"])
    assert penalty == pytest.approx(reference["l2_loss"], rel=1e-5)
    for kind, values in statistics.items():
        np.testing.assert_allclose(values[:4], reference["top_bn_after_training_pass"][kind], atol=1e-4)


@pytest.mark.parametrize("name", ["b0", "v2_s"])
def test_checkpoint_keys_and_drop_rates(name):
    reference, config = figures(f"efficientnet/{name}"), config_of(name)
    architecture = architecture_of(config)
    keys = {
        f"{layer}/{kind}": f"model/layer_with_weights-{number}/{kind}/.ATTRIBUTES/VARIABLE_VALUE"
        for number, (layer, kinds) in enumerate(architecture.layers())
        for kind in kinds
    }
    assert keys == {name: entry["key"] for name, entry in reference["variables"].items()}
    rates = {f"{block.name}/drop": block.drop_rate for block in architecture.blocks if block.drop_rate}
    assert {**rates, "top_dropout": config["dropout_rate"]} == pytest.approx(reference["drop_rates"])


@pytest.mark.full_size
def test_b4_s_parameters():
    with tf.Graph().as_default():
        efficientnet(tf.zeros([1, 32, 32, 3]), config_of("config/efficientnet_v1/b4_cfg.py"))
        assert len(v1.global_variables()) == 610
        assert sum(v.shape.num_elements() for v in v1.trainable_variables()) == 19_341_616


@pytest.mark.parametrize(
    ("cfg", "blocks", "stem", "top"),
    [
        *[("b1", 23, 32, 1280), ("b2", 23, 32, 1408), ("b3", 26, 40, 1536), ("b4", 32, 48, 1792)],
        *[("b5", 39, 48, 2048), ("b6", 45, 56, 2304), ("b7", 55, 64, 2560)],
    ],
)
def test_the_family_s_sizes(cfg, blocks, stem, top):
    found = architecture_of(config_of(f"config/efficientnet_v1/{cfg}_cfg.py"))
    assert (len(found.blocks), found.stem.channels, found.top.channels) == (blocks, stem, top)


def test_initial_values():
    with tf.Graph().as_default(), v1.Session() as session:
        config = config_of("b0", "depth_coefficient=0.1,use_se=0")
        efficientnet(tf.zeros([1, 32, 32, 3]), {**config, "blocks": config["blocks"][:3]})
        values = session.run({v.op.name: v.initial_value for v in v1.global_variables()})
    assert not any("/se_" in name for name in values)
    assert values["top_conv2d/kernel"].var() == pytest.approx(2 / 1280, rel=0.03)
    assert values["stack_2/block_0/depthwise_conv2d/depthwise_kernel"].var() == pytest.approx(2 / 25, rel=0.08)
    assert np.abs(values["logits/kernel"]).max() == pytest.approx(1000**-0.5, rel=1e-3)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_keras_s(name):
    x = tf.constant([[-4.0, -1, 0.5, 7]])
    own = {"hard_swish": [[0, -1 / 3, 3.5 / 12, 7]], "identity": x, "relu6": [[0, 0, 0.5, 6]]}
    own |= {"gelu": tf.keras.activations.gelu(x, approximate=True), "leaky_relu": [[-0.8, -0.2, 0.5, 7]]}
    expected = own[name] if name in own else tf.keras.activations.get(name.replace("simple_", ""))(x)
    np.testing.assert_allclose(activation_named(name)(x), expected, rtol=1e-5, atol=1e-7)


def rates(line, steps, epochs=20):
    options, lengths = flags.Optimization.of(parse(line)), {"batch_size": 256, "epoch_steps": 100, "epochs": epochs}
    return [float(learning_rate(tf.constant(t, tf.int64), options, **lengths, seed=0)) for t in steps]


def test_learning_rates():
    steps = [0, 250, 500, 739, 740, 1250, 2000]
    assert rates("", steps) == pytest.approx([0, 0.008, 0.016, 0.016, 0.01552, 0.0146028, 0.0133276], rel=1e-5)
    cosine = [0, 0.008, 0.016, 0.0150185, 0.0150105, 0.008, 0]
    assert rates("--lr_decay cosine", steps) == pytest.approx(cosine, rel=1e-5, abs=1e-12)
    assert rates("--lr_decay cosine", [0, 250], epochs=3) == pytest.approx([0, 0.008])
    assert rates("--lr_decay_epochs 1.1", [609, 610]) == pytest.approx([0.016, 0.01552])


def test_linear_cosine_is_noisy_about_its_line():
    u = np.arange(600, 900)
    cosine = (1 + np.cos(np.pi * u / 1500)) / 2
    noise = (np.array(rates("--lr_decay linearcosine", u + 500)) / 0.016 - 0.001) / cosine - (1 - u / 1500)
    standard = noise / np.sqrt(0.5 / (1 + u) ** 0.55)
    assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.15)


def three_steps(line, name="layer/kernel", gradient=0.5):
    with tf.Graph().as_default(), v1.Session() as session:
        weight, step = v1.get_variable(name, initializer=1.0), v1.placeholder(tf.int64, [])
        optimizer = Optimizer(flags.Optimization.of(parse(line)), tf.constant(0.1), step)
        update = optimizer.apply_gradients([(tf.constant(gradient), weight)])
        session.run(v1.global_variables_initializer())
        return [(session.run(update, {step: t}), session.run(weight))[1] for t in range(3)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--optimizer SGD", [0.95, 0.9, 0.85]),
        ("--optimizer momentum", [0.95, 0.855, 0.7195]),
        ("--decay 0", [0.689913, 0.183797, -0.462400]),
        ("--optimizer adam --beta_1 0 --beta_2 0", [0.900200, 0.800399, 0.700599]),
    ],
)
def test_the_original_s_first_steps(line, expected):
    assert three_steps(line) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(
    ("line", "kind", "options"),
    [
        ("--optimizer momentum --nesterov", "SGD", {"momentum": 0.9, "nesterov": True}),
        ("--momentum 0", "RMSprop", {"epsilon": 0.001}),
        ("--optimizer adam", "Adam", {"epsilon": 0.001}),
    ],
)
def test_optimizers_are_keras_s(line, kind, options):
    weight, optimizer = tf.Variable(1.0), getattr(tf.keras.optimizers.legacy, kind)(0.1, **options)
    expected = [(optimizer.apply_gradients([(tf.constant(0.5), weight)]), float(weight))[1] for _ in range(3)]
    assert three_steps(line) == pytest.approx(expected, abs=2e-6)


def test_adamw_decays_by_its_flag_and_only_once():
    line = "--optimizer adamw --weight_decay 0.1"
    assert three_steps(line, gradient=0.0) == pytest.approx([0.9, 0.81, 0.729])
    assert three_steps(line, "layer_bn/gamma", gradient=0.0) == [1, 1, 1]
    with tf.Graph().as_default(), v1.Session() as session:
        v1.get_variable("layer/kernel", initializer=3.0)
        loss = measures_of(tf.one_hot([0], 2), tf.zeros([1, 2]), flags.Optimization.of(parse(line)))[0]
        assert session.run(loss) == pytest.approx(math.log(2))


def test_the_v2_s_recipe_s_stages():
    stages = stages_of(parse("--n_stages 4 --max_epochs 350 --train_img_size 300 --raug_magnitude 15"), 10)
    seen = [stage_at(step, stages) for step in (0, 869, 870, 1740, 2609, 2610, 3499)]
    assert [int(stage.side) for stage in seen] == [171, 171, 214, 257, 257, 300, 300]
    assert [stage.magnitude for stage in stages] == pytest.approx([5, 8.33, 11.67, 15], abs=0.005)
    ramps = stages_of(parse("--n_stages 3 --mixup_alpha 0.2 --base_cutmix 1"), 1)
    assert [stage[2:] for stage in ramps] == [(5, 0, 1), (7.5, 0.1, 0.5), (10, 0.2, 0)]


def test_accumulation_takes_the_mean_gradient_and_moves_statistics_with_each_micro_batch():
    batches = np.float32(np.random.RandomState(0).standard_normal((3, 2, 4, 4, 3)))
    kernel = np.arange(-2, 4).reshape(1, 1, 3, 2)

    def one_pass(number):
        norm = BatchNorm(training=True, momentum=0.6, epsilon=0.001)
        x = norm(conv(tf.gather(batches, number), 1, 2, name="conv"), name="norm")
        return Pass(tf.reduce_mean(tf.nn.softplus(x))[None], norm)

    with tf.Graph().as_default(), v1.variable_scope("", reuse=v1.AUTO_REUSE), v1.Session() as session:
        optimizer = v1.train.GradientDescentOptimizer(1)
        whole = accumulated(one_pass, 3, optimizer)
        parts = [accumulated(lambda _, number=number: one_pass(number), 1, optimizer) for number in range(3)]
        results = []
        for updates in ([whole], parts):
            session.run(v1.global_variables_initializer(), {v1.get_variable("conv/kernel").initial_value: kernel})
            got = [session.run(update) for update in updates]
            means = [np.mean(each, axis=0) for each in zip(*([*g.gradients, g.measures] for g in got), strict=True)]
            results.append([*means, *session.run(v1.global_variables())])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_evaluation_takes_the_centre_square_and_resizes_as_tf1_did():
    pixels = np.random.RandomState(0).randint(0, 256, (50, 75, 3), np.uint8)
    image = for_evaluation(tf.io.encode_png(pixels), RawPixels(64, 64), "").numpy()
    square = pixels[9:42, 21:54].astype(float)  # 33 = ⌊50 * 64 / 96⌋
    sources = np.arange(64) * 33 / 64
    for axis in (0, 1):
        square = np.apply_along_axis(lambda line: np.interp(sources, np.arange(33), line), axis, square)
    np.testing.assert_allclose(image, square, atol=1e-3)
