import numpy as np
import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib.image.python.ops import distort_image_ops

image = tf.contrib.image
_SKEW = [0.9, 0.2, -0.6, -0.1, 1.1, 0.3, 0.01, -0.02]


def _with_shapes(**tensors):
    return dict(tensors, shapes={name: str(each.shape.as_list()) for name, each in tensors.items()})


def _hidden(tensor, shape):
    return tf.placeholder_with_default(tensor, shape)


def _precise(name, shape, low=-1.0, high=1.0):
    return tf.cast(given(name, shape, low, high), tf.float64)


def projective_transforms():
    batch, found = given("batch", [2, 5, 6, 2]), {}
    for how in ("NEAREST", "bilinear"):
        found[how] = _with_shapes(
            rotated=image.rotate(batch, [0.4, -2.0], how),
            rotated_one=image.rotate(batch[0], 0.7, how),
            rotated_plane=image.rotate(batch[0, :, :, 0], np.pi, how),
            moved=image.translate(batch, [[1.5, -0.5], [-2.25, 1]], how),
            moved_alike=image.translate(batch, [1, 2], how),
            skewed=image.transform(batch, _SKEW, how),
            resized=image.transform(batch[1], [_SKEW], how, output_shape=[3, 8]),
            unknown=image.rotate(_hidden(batch, [None, None, None, 2]), 0.3, how),
            partly_known=image.translate(_hidden(batch, [None, 5, None, 2]), [0.3, 1], how),
        )
    return found


def pixel_types():
    plane = numbers("plane", [4, 5], 0, 255)
    return {
        f"{dtype} {how}": image.rotate(plane.astype(dtype), 0.5, how)
        for dtype in ("uint8", "int32", "int64", "float16", "float64")
        for how in ("NEAREST", "BILINEAR")
    }


def transform_algebra():
    turns = image.angles_to_projective_transforms(given("angles", [2]), 5, 7.0)
    shifts = image.translations_to_projective_transforms(given("shifts", [2, 2]))
    found = _with_shapes(
        turns=turns,
        turn=image.angles_to_projective_transforms(0.5, tf.constant(4.0), tf.constant(3.0)),
        shifts=shifts,
        composed=image.compose_transforms(turns, shifts, [_SKEW, _SKEW]),
        matrices=image.flat_transforms_to_matrices(_SKEW),
        flat=image.matrices_to_flat_transforms(given("matrix", [3, 3], 1, 2)),
    )
    refusals = [
        raised(image.rotate, tf.zeros([3]), 1.0),
        raised(image.rotate, _hidden(tf.zeros([3, 3]), None), 1.0),
        raised(image.rotate, tf.zeros([3, 3], tf.bool), 1.0),
        raised(image.rotate, tf.zeros([3, 3]), [[1.0]]),
        raised(image.transform, tf.zeros([3, 3]), _SKEW, output_shape=[1, 2, 3]),
        raised(image.flat_transforms_to_matrices, [[_SKEW]]),
    ]
    return dict(found, refusals=refusals)


def dense_warps():
    batch, flow = given("batch", [2, 4, 5, 2]), given("flow", [2, 4, 5, 2], -3, 3)
    found = _with_shapes(
        warped=image.dense_image_warp(batch, flow),
        still=image.dense_image_warp(batch, given("no_flow", [2, 4, 5, 2], 0, 0)),
    )
    # The static shape is left out here: we infer it from the flow's, where 1.15 knew only the rank.
    return dict(found, unknown=image.dense_image_warp(_hidden(batch, [None, None, None, 2]), flow))


def splines():
    points, values, queries = _precise("points", [2, 6, 2]), _precise("values", [2, 6, 3]), _precise("at", [2, 4, 2])
    found = {f"order_{order}": image.interpolate_spline(points, values, queries, order) for order in range(1, 7)}
    unknown = _hidden(points, [None, None, 2])
    return _with_shapes(smoothed=image.interpolate_spline(unknown, values, queries, 2, 0.1), **found)


def sparse_warps():
    batch, source = _precise("batch", [2, 6, 7, 1]), _precise("source", [2, 4, 2], 1, 5)
    moved = source + _precise("moves", [2, 4, 2])
    single = image.sparse_image_warp(
        numbers("one", [1, 4, 4, 1]), [[[1.0, 2.0]]], [[[1.5, 1.5]]], num_boundary_points=1
    )
    pinned, flow = image.sparse_image_warp(batch, source, moved, 3, 0.01, num_boundary_points=3)
    return {
        "free": image.sparse_image_warp(batch, source, moved),
        "_pinned": _with_shapes(image=pinned, flow=flow),  # Rounding decides the gradient at a pinned pixel.
        "float32": single,
    }


def colours():
    batch = numbers("colours", [2, 2, 2, 3], 0, 1)
    return _with_shapes(
        adjusted=distort_image_ops.adjust_hsv_in_yiq(batch, 0.7, 1.3, 0.8),
        grey=distort_image_ops.adjust_hsv_in_yiq((batch[0] * 255).astype("uint8"), scale_saturation=0.1),
        random=distort_image_ops.random_hsv_in_yiq(batch, 0.5, 0.5, 1.5, seed=3),
    )


def regions():
    noise = numbers("noise", [2, 9, 11])
    return _with_shapes(
        masks=image.connected_components(noise > -0.2),
        classes=image.connected_components(_hidden((noise[0] * 2).astype("int32"), [None, None])),
        full=image.connected_components(tf.ones([1, 40])),
        empty=image.connected_components(tf.zeros([2, 2])),
    )
