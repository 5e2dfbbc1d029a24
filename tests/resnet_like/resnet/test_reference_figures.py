"""Compares ResNet's numbers with the outputs of the Assemble-ResNet trainer in tests/reference."""

import functools
import json
import math

import numpy as np
import pytest
import tensorflow as tf
from support.command_line import TESTS
from support.reference_arrays import figures, generator, session_with

from estimator_harness import Epochs, UsageError
from estimator_harness.options.values import as_text
from resnet_like.data.pixels.geometry import parse_preprocessing_type
from resnet_like.data.pixels.preprocessing import for_evaluation
from resnet_like.resnet.flags import Network, Optimization
from resnet_like.resnet.model import losses
from resnet_like.resnet.network.builder import resnet
from resnet_like.resnet.schedules import keep_probability, learning_rate
from resnet_like.resnet.workload import build

v1 = tf.compat.v1
REFERENCE = TESTS / "reference" / "resnet"
FLAGS, SCHEDULES, PREPROCESSING = (figures(f"resnet/{name}") for name in ("flags", "schedules", "preprocessing"))
NETWORKS = [
    pytest.param(path.stem, marks=[] if path.stem in ("r50_vanilla", "r50_assemble") else pytest.mark.full_size)
    for path in sorted(REFERENCE.glob("r[0-9]*.json"))
]


def parse(*words):
    workload = build()
    return workload.flag_set().parse(words)


def test_all_86_flags_have_their_defaults():
    defaults = json.loads(json.dumps(dict(parse())))
    expected = {flag["name"]: flag["default"] for flag in FLAGS["flags"]}
    assert len(expected) == 86
    # The original's default depended on the machine, and ours is decided at launch.
    assert {name: defaults[name] for name in expected} == {**expected, "num_gpus": None}


@pytest.mark.parametrize("flag", FLAGS["flags"], ids=lambda flag: flag["name"])
def test_each_flag_parses_by_long_and_short_name(flag):
    for name in filter(None, (flag["name"], flag["short"])):
        settings = parse(f"--{name}={as_text(flag['default'])}")
        assert settings.was_given(flag["name"])
        assert json.loads(json.dumps(settings[flag["name"]])) == flag["default"]
    for choice in flag.get("choices", ()):
        assert parse(f"--{flag['name']}={choice}")[flag["name"]] == choice


@pytest.mark.parametrize(
    "line",
    [
        "--preprocessing_type=imagenet_224_320",
        "--mixup_type=3",
        "--preprocessing_type=cub",
        "--resnet_size=200 --resnet_version=2",
        "--resnet_size=18 --resnet_version=2",
        "--anti_alias_type=blur",
        "--anti_alias_filter_size=0 --anti_alias_type=sconv",
        "--anti_alias_filter_size=1 --anti_alias_type=proj",
        "--autoaugment_type=cifar",
        "--dropblock_kp=0.9",
        "--recall_at_k=2,4 --zeroshot_eval",
        "--logit_type=bogus",
        "--dataset_name=ImageNet",
        "--hooks=Bogus",
        "--use_resnet_d==False",
        "--piecewise_lr_decay_rates=1,0.1 --lrdt=piecewise",
        "--piecewise_lr_boundary_epochs=9,8,7,6 --lrdt=piecewise",
    ],
)
def test_invalid_values_are_refused_by_name(line):
    with pytest.raises(UsageError, match=line.partition("=")[0]):
        parse(*line.split())


@functools.lru_cache(maxsize=1600)
def generated_weight(name, shape):
    if name.endswith("/kernel"):
        return np.float32(generator(name).standard_normal(shape) / math.sqrt(math.prod(shape[:-1])))
    if name.endswith(("/gamma", "/moving_variance")):
        return np.float32(generator(name).uniform(0.8, 1.2, shape))
    return np.float32(0.1 * generator(name).standard_normal(shape))


def generated_input(count, side):
    draw = generator("input").standard_normal
    images = draw((count, side, side, 3)) + draw((count, 1, 1, 3))
    return (images * np.resize([2, 4], (count, 1, 1, 1))).astype(np.float32)


def assert_close(actual, expected, tolerance):
    assert np.abs(np.subtract(actual, expected)).max() <= tolerance * np.abs(expected).max()


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_network(name):
    reference = figures(f"resnet/{name}")
    settings = parse(*(f"--{flag}={value}" for flag, value in reference["flags"].items()))
    for mode in ("inference", "training"):
        if mode in reference:
            with tf.Graph().as_default():
                check_network(reference, settings, reference[mode], is_training=mode == "training")


def check_network(reference, settings, expected, is_training):
    count, is_sigmoid = expected.get("batch", 2), settings.cls_loss_type == "sigmoid"
    images = v1.placeholder(tf.float32, [None, *reference["input_shape"][1:]])
    outputs = resnet(images, Network.of(settings), 10, training=is_training, is_sigmoid=is_sigmoid)
    teacher = np.float32(2 * generator("teacher").standard_normal((count, 10)))
    targets = {
        "label": tf.one_hot(np.resize([3, 7], count), 10),
        "teacher": tf.nn.softmax(teacher / (settings.kd_temp or 1)),
    }
    terms = losses(targets, outputs.logits, Optimization.of(settings))
    variables = {variable.op.name: variable for variable in v1.global_variables()}
    assert [(name, v.shape.as_list()) for name, v in variables.items()] == list(reference["variables"].items())
    assert sum(v.shape.num_elements() for v in v1.trainable_variables()) == reference["trainable_parameters"]

    with session_with({name: generated_weight(name, tuple(v.shape)) for name, v in variables.items()}) as session:
        outputs, terms = session.run([outputs, terms], {images: generated_input(count, images.shape[1])})
        assert_close(outputs.logits, expected["logits"], 1e-2 if is_training else 1e-4)
        for name, value in {**terms, "loss": sum(terms.values())}.items():
            assert_close(value, expected[name], 1e-3 if is_training else 1e-4)
        if is_training:
            statistics = expected["moving_stats_after_one_step_first4"]
            for name, values in session.run({name: variables[name] for name in statistics}).items():
                assert_close(values[:4], statistics[name], 1e-4)
            return
        assert_close(outputs.embedding[:, :8], expected["embedding_first8"], 1e-4)
        initial = session.run({n: v.initial_value for n, v in variables.items() if n.endswith(("gamma", "bias"))})
    assert initial.pop("resnet_model/dense/bias") == pytest.approx(reference["initial_dense_bias"])
    assert [name for name, gamma in initial.items() if not gamma.any()] == reference["zero_initialised_gammas"]


@pytest.mark.parametrize("case", SCHEDULES["keep_prob"])
def test_keep_probability(case):
    flags, options = SCHEDULES["flags"], Optimization(dropblock_kp=tuple(case["dropblock_kp"]))
    total = Epochs(1_281_167, flags["batch_size"]).step_at(flags["train_epochs"])
    assert [float(keep_probability(t, options, total)) for t in SCHEDULES["steps"]] == pytest.approx(case["values"])


@pytest.mark.parametrize("case", SCHEDULES["learning_rate"], ids=lambda c: f"{c['learning_rate_decay_type']}")
def test_learning_rate(case):
    flags = SCHEDULES["flags"]
    chosen = {name: value for name, value in case.items() if name != "values"}
    options = Optimization(base_learning_rate=flags["base_learning_rate"], **chosen)
    epochs = Epochs(1_281_167, flags["batch_size"])
    rates = [float(learning_rate(step, options, epochs, flags["train_epochs"])) for step in SCHEDULES["steps"]]
    # The reference is float32, whose cosine is off by about 1e-8 near its zero.
    assert rates == pytest.approx(case["values"], rel=1e-5, abs=3e-8)


@pytest.mark.parametrize("case", PREPROCESSING["cases"], ids=lambda case: case["preprocessing_type"])
def test_evaluation_preprocessing(case):
    geometry = parse_preprocessing_type(case["preprocessing_type"])
    image = for_evaluation((REFERENCE / "sample.jpg").read_bytes(), geometry, PREPROCESSING["dct_method"]).numpy()
    assert list(image.shape) == case["shape"]
    middle = len(image) // 2
    actual = [image.mean(axis=(0, 1), dtype=np.float64), image[0, 0], image[middle, middle], image[-1, -1]]
    expected = [case[name] for name in ("channel_mean", "top_left", "centre", "bottom_right")]
    np.testing.assert_allclose(actual, expected, atol=1e-5 if "inception" in case["preprocessing_type"] else 1e-3)
