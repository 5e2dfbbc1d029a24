import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage, stats
from support.tiny_data import jpeg

from resnet_like.augment.mixing import mix_halves, mix_mirrored
from resnet_like.data import sources
from resnet_like.data.images import LabelledImages
from resnet_like.keys import Keys, folded
from resnet_like.regularizers import drop_block, dropout
from resnet_like.resnet.example_options import ExampleOptions
from resnet_like.resnet.examples import training_example
from resnet_like.resnet.flags import Input


def keys(step=0):
    return Keys(tf.constant([7, step], tf.int64))


def own_colours(size, side=16):
    """Image i is 1 in channel i alone, so a mixed image's channel means are its true shares."""
    return tf.tile(tf.eye(size)[:, None, None], [1, side, side, 1]), tf.eye(size)


@pytest.mark.slow
@pytest.mark.parametrize("jit_compile", [False, True])
def test_layers_micro_batches_replicas_and_steps_all_draw_their_own_numbers(jit_compile):
    @tf.function(jit_compile=jit_compile, autograph=False)
    def draws(key, micro_batch):
        source = Keys(folded(key, micro_batch))
        return tf.stack([source.uniform([3]) for _ in range(8)])

    starts = [tf.constant([(2**62 + 12345) ^ first, step], tf.int64) for first in (0, 1, 4) for step in (0, 1)]
    drawn = np.concatenate([draws(key, tf.constant(number)) for key in starts for number in (0, 1, 2047)])
    assert len(np.unique(drawn, axis=0)) == len(drawn)


@pytest.mark.parametrize("alpha", [0.2, 1.0])
def test_beta_draws(alpha):
    draws = keys().beta(alpha, [20000]).numpy()
    points = np.linspace(0.001, 0.999, 21)
    assert (draws[:, None] < points).mean(axis=0) == pytest.approx(stats.beta(alpha, alpha).cdf(points), abs=0.015)
    assert np.isfinite(keys().beta(1e-4, [2000])).all()


@pytest.mark.parametrize(
    ("size", "pairs"),
    [(4, [{0, 2}, {1, 3}, {0, 3}, {1, 2}]), (5, [{0, 2}, {1, 3}, {0, 3}, {1, 2}, {4, 0}]), (1, [{0}])],
)
def test_mixup_of_type_2_pairs_the_halves_and_mixes_teacher_with_teacher(size, pairs):
    images, labels = own_colours(size)
    seen = np.zeros((size, size))
    for step in range(8):
        mixed, targets = mix_halves((images, {"label": labels, "teacher": 0.5 * labels + 0.1}), keys(step))
        np.testing.assert_allclose(mixed[:, 0, 0], targets["label"], atol=1e-6)
        np.testing.assert_allclose(targets["teacher"], 0.5 * targets["label"] + 0.1, atol=1e-6)
        seen += targets["label"].numpy()
    assert [set(np.flatnonzero(row)) for row in seen] == pairs


def test_mixup_of_type_1_reads_every_image_twice_an_epoch():
    read = []
    teacher = lambda index: np.float32(np.eye(6)[index] * 100)  # noqa: E731
    images = LabelledImages(np.arange(6), lambda index: read.append(index) or jpeg(index), str, np.arange(6), teacher)
    recipe = ExampleOptions(Input(preprocessing_type="imagenet_008"), classes=6, kd_temp=2, reads_pairs=True)
    for position in range(12):
        stored = sources.read(images, np.int64(position % 6))
        _, targets = training_example(recipe, images, stored, tf.constant([7, position], tf.int64))
        np.testing.assert_allclose(targets["teacher"], targets["label"], atol=1e-6)
        assert set(np.flatnonzero(targets["label"])) <= set(read[-2:])
    assert sorted(read[:12]) == sorted(read[12:]) == sorted([*range(6)] * 2)
    assert read[1:12:2] != read[13::2]


@pytest.mark.parametrize(
    ("mixup", "cutmix", "partners", "cut"),
    [
        (1.0, 0.0, [4, 3, 2, 1, 0], []),
        (0.0, 1.0, [4, 3, 2, 1, 0], [0, 1, 2, 3, 4]),
        (1.0, 1.0, [1, 0, 4, 3, 2], [2, 3, 4]),
        (0.0, 0.0, [0, 1, 2, 3, 4], []),
    ],
)
def test_each_label_has_its_own_image_s_shares(mixup, cutmix, partners, cut):
    seen, areas = np.zeros((5, 5)), []
    for step in range(30):
        mixed = mix_mirrored(*own_colours(5), keys(step), mixup_alpha=mixup, cutmix_alpha=cutmix)
        images, targets = (each.numpy() for each in mixed)
        np.testing.assert_allclose(images.mean(axis=(1, 2)), targets, atol=1e-5)
        for index, own in enumerate(np.einsum("nhwn->nhw", images)):
            if index in cut:
                assert set(own.ravel()) <= {0, 1}
                assert (own == 0).sum() == (own == 0).any(axis=0).sum() * (own == 0).any(axis=1).sum()
                areas.append((own == 0).mean())
            else:
                assert own.min() == own.max() >= 0.5
        seen += targets
    assert [set(np.flatnonzero(row)) for row in seen] == [{own, other} for own, other in enumerate(partners)]
    assert not cut or (min(areas) < 0.05 and max(areas) > 0.5)


def test_dropblock_drops_squares_of_one_mask_for_the_batch_and_keeps_the_sum():
    output = drop_block(tf.ones([2, 14, 14, 4000]), 0.1, 7, keys()).numpy()
    dropped = output[0] == 0
    assert (output[0] == output[1]).all()
    assert output.mean(dtype=np.float64) == pytest.approx(1, rel=1e-4)
    assert (ndimage.binary_opening(dropped, np.ones((7, 7, 1))) == dropped).all()
    # A corner is covered by one seed alone.
    assert dropped[::13, ::13].mean() == pytest.approx(0.1 * 14 * 14 / (49 * 8 * 8), rel=0.25)
    assert (drop_block(tf.ones([1, 7, 7, 9]), 0.0, 7, keys()).numpy() == 1).all()


def test_dropout_and_stochastic_depth():
    ones = tf.ones([4000, 2, 2, 3])
    single, whole = (dropout(ones, 0.2, keys(), whole_examples=each).numpy() for each in (False, True))
    assert set(single.ravel()) == set(whole.ravel()) == {0, 1.25}
    assert (single.mean(), whole.mean()) == pytest.approx((1, 1), abs=0.03)
    assert np.ptp(single, axis=(1, 2, 3)).any()
    assert not np.ptp(whole, axis=(1, 2, 3)).any()
    assert dropout(ones, 0.2, None) is ones
