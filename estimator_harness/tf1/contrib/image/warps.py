"""Warps of NHWC images by a flow field, and the splines that make such a field from a few points."""

from typing import Any

import tensorflow.compat.v1 as tf

_SMALLEST_SQUARE = 1e-10


def dense_image_warp(image: Any, flow: Any, name: str = "dense_image_warp") -> Any:
    """Reads the pixel at (row, column) from that place minus its flow. Beyond the edge, the edge is repeated."""
    with tf.name_scope(name):
        image, flow = tf.convert_to_tensor(image), tf.convert_to_tensor(flow)
        batch, height, width, channels = tf.unstack(tf.shape(image), 4)
        places = tf.cast(_grid(tf.range(height), tf.range(width)), flow.dtype) - flow
        top, down = _cell_and_share(places[..., 0], height, image.dtype)
        left, across = _cell_and_share(places[..., 1], width, image.dtype)
        pixels = tf.reshape(image, [-1, channels])
        corner = (tf.range(batch)[:, None, None] * height + top) * width + left
        upper, lower = (
            _between(tf.gather(pixels, start), tf.gather(pixels, start + 1), across)
            for start in (corner, corner + width)
        )
        return tf.ensure_shape(_between(upper, lower, down), image.shape)


def sparse_image_warp(
    image: Any,
    source_control_point_locations: Any,
    dest_control_point_locations: Any,
    interpolation_order: int = 2,
    regularization_weight: float = 0.0,
    num_boundary_points: int = 0,
    name: str = "sparse_image_warp",
) -> tuple[Any, Any]:
    """Moves some points of each image, and the rest smoothly along with them. Returns the images and the flow."""
    with tf.name_scope(name):
        image, points = tf.convert_to_tensor(image), tf.convert_to_tensor(dest_control_point_locations)
        moves = points - source_control_point_locations
        batch, height, width, _ = tf.unstack(tf.shape(image), 4)
        if num_boundary_points > 0:
            pinned = _for_each(batch, _border(height, width, num_boundary_points), points.dtype)
            points, moves = tf.concat([points, pinned], 1), tf.concat([moves, tf.zeros_like(pinned)], 1)
        pixels = _for_each(batch, _grid(tf.range(height), tf.range(width)), points.dtype)
        flow = interpolate_spline(points, moves, pixels, interpolation_order, regularization_weight)
        flow = tf.reshape(flow, [batch, height, width, 2])
        return dense_image_warp(image, flow), flow


def interpolate_spline(
    train_points: Any,
    train_values: Any,
    query_points: Any,
    order: int,
    regularization_weight: float = 0.0,
    name: str = "interpolate_spline",
) -> Any:
    """Fits a polyharmonic spline to each set of points in a batch, and returns its values at other points."""
    with tf.name_scope(name):
        centres, values, queries = map(tf.convert_to_tensor, (train_points, train_values, query_points))
        fitting = _basis(centres, centres, order)
        count, terms = tf.shape(fitting)[1], tf.shape(fitting)[2]
        fitting += regularization_weight * tf.eye(count, terms, dtype=fitting.dtype)
        # These further equations leave all that is affine in the values to the affine terms.
        balance = tf.pad(tf.matrix_transpose(_affine(centres)), [[0, 0], [0, 0], [0, terms - count]])
        targets = tf.pad(values, [[0, 0], [0, terms - count], [0, 0]])
        result = _basis(queries, centres, order) @ tf.matrix_solve(tf.concat([fitting, balance], 1), targets)
        return tf.ensure_shape(result, queries.shape[:2].concatenate(values.shape[2:]))


def _basis(points: Any, centres: Any, order: int) -> Any:
    """Returns the spline's terms at each point: one for each centre, and then the affine ones."""
    squares = tf.reduce_sum(tf.squared_difference(points[:, :, None], centres[:, None]), -1)
    squares = tf.maximum(squares, _SMALLEST_SQUARE)
    radial = squares ** (order / 2)
    return tf.concat([radial if order % 2 else radial * tf.log(squares) / 2, _affine(points)], 2)


def _affine(points: Any) -> Any:
    return tf.pad(points, [[0, 0], [0, 0], [0, 1]], constant_values=1)


def _grid(rows: Any, columns: Any) -> Any:
    return tf.stack(tf.meshgrid(rows, columns, indexing="ij"), -1)


def _border(height: Any, width: Any, parts: int) -> Any:
    """Returns the corners, and the points that cut each edge into equal parts."""
    marks = range(parts + 1)
    steps = [(row, column) for row in marks for column in marks if {row, column} & {0, parts}]
    return tf.constant(steps) * [height - 1, width - 1] / parts


def _for_each(batch: Any, points: Any, dtype: Any) -> Any:
    return tf.tile(tf.reshape(tf.cast(points, dtype), [1, -1, 2]), [batch, 1, 1])


def _cell_and_share(place: Any, size: Any, dtype: Any) -> tuple[Any, Any]:
    """Returns the pixel before a place on one axis, and the share of the way from there to the next pixel."""
    with tf.control_dependencies([tf.assert_greater(size, 1, message="A warped image needs 2 rows and 2 columns.")]):
        cell = tf.clip_by_value(tf.floor(place), 0, tf.cast(size - 2, place.dtype))
    share = tf.cast(place - cell, dtype)
    # On a pixel exactly, the flow gets no gradient, as in 1.15.
    return tf.cast(cell, tf.int32), tf.minimum(tf.nn.relu(share), 1)[..., None]


def _between(start: Any, end: Any, share: Any) -> Any:
    return start + share * (end - start)
