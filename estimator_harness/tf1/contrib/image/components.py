"""Numbers the connected regions of images, with ordinary ops, so that a graph that does so can be exported."""

from typing import Any

import tensorflow.compat.v1 as tf


def connected_components(images: Any) -> Any:
    """Numbers the regions of equal pixels that share an edge, from 1 and through the whole batch. Zeros stay 0."""
    with tf.name_scope("connected_components"):
        images = tf.convert_to_tensor(images)
        if images.shape.rank not in (2, 3):
            raise TypeError(f"Images must have the layout HW or NHW, but their shape is {images.shape}.")
        is_set = tf.not_equal(images, tf.zeros_like(images))
        pixels = tf.range(tf.size(images))
        firsts = _first_connected(pixels, _links(images, is_set, tf.reshape(pixels, tf.shape(images))))
        starts_region = tf.cast(tf.equal(firsts, pixels) & tf.reshape(is_set, [-1]), tf.int32)
        return tf.reshape(tf.gather(tf.cumsum(starts_region) * starts_region, firsts), tf.shape(images))


def _links(images: Any, is_set: Any, pixels: Any) -> Any:
    """Returns the pairs of neighbours that belong together, as a matrix of two columns."""
    before, after, whole = slice(None, -1), slice(1, None), slice(None)
    neighbours = [((..., before), (..., after)), ((..., before, whole), (..., after, whole))]
    return tf.concat(
        [
            tf.boolean_mask(
                tf.stack([pixels[one], pixels[other]], -1), tf.equal(images[one], images[other]) & is_set[one]
            )
            for one, other in neighbours
        ],
        axis=0,
    )


def _first_connected(pixels: Any, links: Any) -> Any:
    """Returns the first pixel of each pixel's region, by following pointers to earlier pixels until none changes."""

    def is_split(parents: Any) -> Any:
        ends = tf.gather(parents, links)
        return tf.reduce_any(tf.not_equal(ends[:, 0], ends[:, 1]))

    def merge(parents: Any) -> Any:
        ends = tf.gather(parents, links)
        offers = tf.unsorted_segment_min(tf.reduce_min(ends, 1), tf.reduce_max(ends, 1), tf.size(parents))
        joined = tf.minimum(parents, offers)
        return tf.ensure_shape(tf.gather(joined, joined), parents.shape)

    return tf.while_loop(is_split, merge, [pixels], back_prop=False)
