"""What the two workloads draw from a case."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unet3d.nnunet.flags import AUGMENTATIONS
from unet3d.nnunet.sampling import PatchSampler, largest_objects
from unet3d.unet.data import draw_crop
from unet3d.volumes import geometry
from unet3d.volumes.cases import Case

UNET = {"augment": False, "preprocessing": "brats", "legacy_quirks": False}


def case_of(image, labels=None):
    labels = np.zeros(image.shape, np.uint8) if labels is None else labels
    return Case("case", "", lambda: (image[..., None].astype(np.float32), labels))


def draws(sample, count=400):
    return [sample(np.random.RandomState(seed)) for seed in range(count)]


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(-9, 9), st.integers(1, 9)), min_size=1, max_size=3))
def test_a_cut_is_that_box_of_the_array_among_zeros(axes):
    shape, start, size = zip(*axes, strict=True)
    array = 1 + np.arange(np.prod(shape)).reshape(shape)
    box = tuple(slice(20 + first, 20 + first + side) for first, side in zip(start, size, strict=True))
    assert np.array_equal(geometry.cut(array, start, size), np.pad(array, 20)[box])
    assert np.array_equal(geometry.centred(geometry.centred(array, np.add(shape, size)), shape), array)


def test_a_crop_can_start_at_the_last_offset_and_a_short_axis_is_padded():
    case = case_of(np.arange(1, 4).reshape(3, 1, 1))
    crops = {
        str(image[..., 0, 0].tolist()) for image, _ in draws(lambda rng: draw_crop(case, rng, (2, 4, 1), UNET), 30)
    }
    assert crops == {str([[0.0, first, 0.0, 0.0], [0.0, first + 1, 0.0, 0.0]]) for first in (1.0, 2.0)}


@pytest.mark.parametrize("legacy_quirks", [False, True])
def test_brightness_scales_the_foreground_or_as_of_old_adds_to_half_of_it(legacy_quirks):
    values = np.array([-1, 0, 0.01, 1])
    case, flags = case_of(values.reshape(4, 1, 1)), {**UNET, "augment": True, "legacy_quirks": legacy_quirks}
    crops = [image.ravel() for image, _ in draws(lambda rng: draw_crop(case, rng, (4, 1, 1), flags))]
    changed = [crop for crop in crops if crop[3] != 1]
    assert 0.4 < len(changed) / len(crops) < 0.6
    for crop in changed:
        factor = crop[3] - legacy_quirks
        assert 0.9 <= factor <= 1.1
        assert crop == pytest.approx(values + factor * (values > 0) if legacy_quirks else values * factor, abs=1e-6)


@pytest.mark.parametrize(("preprocessing", "axis"), [("brats", 1), ("z_score", 0)])
def test_unet3d_flips_image_and_labels_along_the_first_axis_of_the_file(preprocessing, axis):
    labels = np.arange(8, dtype=np.uint8).reshape(2, 2, 2)
    flags = {**UNET, "augment": True, "preprocessing": preprocessing}
    found = draws(lambda rng: draw_crop(case_of(labels, labels), rng, (2, 2, 2), flags), 30)
    assert {mask.tobytes() for _, mask in found} == {labels.tobytes(), np.flip(labels, axis).tobytes()}
    assert all(image[..., 0] == pytest.approx(mask, rel=0.11) for image, mask in found)


def test_an_aimed_patch_holds_one_of_the_two_largest_objects_of_a_class():
    labels = np.zeros((60, 60, 60), np.uint8)
    labels[0:3, 0:3, 0:3] = labels[20:24, 20:24, 20:24] = labels[40, 40, 40] = 1
    labels[50:52, 5:55, 50:52] = 3
    assert [len(boxes) for boxes in largest_objects(labels)] == [2, 1]

    def found_at(oversampling):
        sampler, case = PatchSampler((8, 8, 8), 3, oversampling, ()), case_of(labels, labels)
        return [(int(mask.max()), np.count_nonzero(mask)) for _, mask in draws(lambda rng: sampler(case, rng))]

    aimed = found_at(1)
    assert set(aimed) == {(1, 27), (1, 64), (3, 32)}
    assert aimed.count((3, 32)) / len(aimed) == pytest.approx(0.5, abs=0.08)
    assert np.mean([top > 0 for top, _ in found_at(0.33)]) == pytest.approx(0.35, abs=0.08)


@pytest.mark.parametrize(
    ("name", "dim", "earlier", "chance"),
    [
        *((name, 3, False, 7 / 8 if name == "flip" else 0.15) for name in AUGMENTATIONS),
        ("flip", 2, False, 3 / 4),
        ("noise", 3, True, 0),
        ("brightness", 3, True, 1 - 0.85**2),
    ],
)
def test_each_augmentation_has_its_chance(name, dim, earlier, chance):
    image = np.random.RandomState(0).standard_normal((6, 6, 6)).astype(np.float32)
    sampler = PatchSampler((6, 6, 6), dim, 0, [name], earlier)
    changed = [not np.array_equal(patch[..., 0], image) for patch, _ in draws(lambda rng: sampler(case_of(image), rng))]
    assert np.mean(changed) == pytest.approx(chance, abs=0.06)


@pytest.mark.parametrize("dim", [2, 3])
def test_zoom_and_flips_keep_the_labels_on_the_image(dim):
    labels = np.zeros((12, 20, 20), np.uint8)
    labels[2:7, 4:11, 9:18] = 1
    sampler = PatchSampler(labels.shape, dim, 0, ["zoom", "flip"])
    found = draws(lambda rng: sampler(case_of(labels, labels), rng), 100)
    assert max(np.count_nonzero(mask) for _, mask in found) > 1.3 * np.count_nonzero(labels)
    assert all(np.mean((image[..., 0] > 0.5) == mask) > 0.97 for image, mask in found)
    assert all(np.array_equal(mask.any(axis=(1, 2)), labels.any(axis=(1, 2))) for _, mask in found) == (dim == 2)
