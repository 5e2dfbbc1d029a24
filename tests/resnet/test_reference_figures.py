"""Against the outputs of the original trainer, in tests/reference."""

import json
import math
import zlib

import numpy as np
import pytest
import tensorflow as tf
from as_a_user import TESTS

from estimator_harness import Epochs, UsageError
from estimator_harness.options.values import as_text
from resnet_like.data.geometry import parse_preprocessing_type
from resnet_like.data.preprocessing import for_evaluation
from resnet_like.resnet.flags import Network, Optimization
from resnet_like.resnet.learning_rate import learning_rate
from resnet_like.resnet.model import losses
from resnet_like.resnet.network import resnet
from resnet_like.resnet.workload import build

v1 = tf.compat.v1
REFERENCE = TESTS / "reference" / "resnet"
FLAGS, R50, SCHEDULES, PREPROCESSING = (
    json.loads((REFERENCE / f"{name}.json").read_text())
    for name in ("flags", "r50_vanilla", "schedules", "preprocessing")
)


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
        try:
            assert parse(f"--{flag['name']}={choice}")[flag["name"]] == choice
        except UsageError as error:
            assert "Not supported yet" in str(error)
            assert choice in ("fp16", "2", "BenchmarkFileLogger")


@pytest.mark.parametrize(
    "word",
    [
        "--resnet_version=2",
        "--use_resnet_d",
        "--use_se_block",
        "--use_sk_block",
        "--anti_alias_type=sconv",
        "--no_downsample",
        "--pool_type=gem",
        "--embedding_size=8",
        "--cls_loss_type=sigmoid",
        "--kd_temp=1",
        "--mixup_type=1",
        "--use_dropblock",
        "--autoaugment_type=good",
        "--preprocessing_type=reid",
        "--zeroshot_eval",
        "--hooks=ProfilerHook",
        "--benchmark_logger_type=BenchmarkFileLogger",
        "--export_decoder_type=webp",
    ],
)
def test_what_is_not_built_is_refused(word):
    with pytest.raises(UsageError, match=f"Not supported yet: {word}"):
        parse(word)


@pytest.mark.parametrize(
    "line",
    [
        "--preprocessing_type=imagenet_224_320",
        "--mixup_type=3",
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


def generator(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def generated_weight(name, shape):
    if name.endswith("/kernel"):
        return generator(name).standard_normal(shape) / math.sqrt(math.prod(shape[:-1]))
    if name.endswith(("/gamma", "/moving_variance")):
        return generator(name).uniform(0.8, 1.2, shape)
    return 0.1 * generator(name).standard_normal(shape)


def generated_input():
    draw = generator("input").standard_normal
    images = draw(R50["input_shape"]) + draw((2, 1, 1, 3))
    return (images * np.reshape([2, 4], (2, 1, 1, 1))).astype(np.float32)


def assert_close(actual, expected, tolerance):
    assert np.abs(np.subtract(actual, expected)).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_resnet_50(mode):
    expected, is_training = R50[mode], mode == "training"
    with tf.Graph().as_default(), v1.Session() as session:
        outputs = resnet(tf.constant(generated_input()), Network(), R50["num_classes"], training=is_training)
        terms = losses(tf.constant(R50["labels"]), outputs.logits, Optimization())
        variables = {variable.op.name: variable for variable in v1.global_variables()}
        assert [(name, v.shape.as_list()) for name, v in variables.items()] == list(R50["variables"].items())
        assert sum(v.shape.num_elements() for v in v1.trainable_variables()) == R50["trainable_parameters"]

        values = {v.initializer.inputs[1]: generated_weight(name, v.shape.as_list()) for name, v in variables.items()}
        session.run(v1.global_variables_initializer(), values)
        outputs, terms, _ = session.run([outputs, terms, v1.get_collection(v1.GraphKeys.UPDATE_OPS)])
        assert_close(outputs.logits, expected["logits"], 1e-2 if is_training else 1e-4)
        for name, value in {"cross_entropy": terms[0], "l2_loss": terms[1], "loss": sum(terms)}.items():
            assert_close(value, expected[name], 1e-3 if is_training else 1e-4)
        if is_training:
            for name, statistics in expected["moving_stats_after_one_step_first4"].items():
                assert_close(session.run(variables[name])[:4], statistics, 1e-4)
        else:
            assert_close(outputs.embedding[:, :8], expected["embedding_first8"], 1e-4)


@pytest.mark.parametrize("case", SCHEDULES["learning_rate"], ids=lambda c: f"{c['learning_rate_decay_type']}")
def test_learning_rate(case):
    flags = SCHEDULES["flags"]
    chosen = {name: value for name, value in case.items() if name != "values"}
    options = Optimization(base_learning_rate=flags["base_learning_rate"], **chosen)
    epochs = Epochs(1_281_167, flags["batch_size"])
    rates = [float(learning_rate(step, options, epochs, flags["train_epochs"])) for step in SCHEDULES["steps"]]
    # The reference is float32, whose cosine is off by about 1e-8 near its zero.
    assert rates == pytest.approx(case["values"], rel=1e-5, abs=3e-8)


@pytest.mark.parametrize(
    "case",
    [case for case in PREPROCESSING["cases"] if case["preprocessing_type"].startswith("imagenet")],
    ids=lambda case: case["preprocessing_type"],
)
def test_evaluation_preprocessing(case):
    geometry = parse_preprocessing_type(case["preprocessing_type"])
    image = for_evaluation((REFERENCE / "sample.jpg").read_bytes(), geometry, PREPROCESSING["dct_method"]).numpy()
    assert list(image.shape) == case["shape"]
    middle = len(image) // 2
    actual = [image.mean(axis=(0, 1), dtype=np.float64), image[0, 0], image[middle, middle], image[-1, -1]]
    expected = [case[name] for name in ("channel_mean", "top_left", "centre", "bottom_right")]
    np.testing.assert_allclose(actual, expected, atol=1e-3)
