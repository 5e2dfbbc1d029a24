"""Copies a batch for each beam, picks beams, and traces finished beams back to their start."""

from typing import Any

import tensorflow.compat.v1 as tf


def tile_batch(t: Any, multiplier: Any, name: str | None = None) -> Any:
    """Repeats each row of each tensor `multiplier` times."""
    with tf.name_scope(name, "tile_batch"):
        return tf.nest.map_structure(lambda each: tile_tensor(each, multiplier), t)


def tile_tensor(t: Any, multiplier: Any) -> Any:
    tensor = tf.convert_to_tensor(t)
    if not tensor.shape.ndims:
        raise ValueError(f"tile_batch needs tensors of known rank with a batch, but one has the shape {tensor.shape}.")
    copies = tf.tile(tensor[:, None], [1, multiplier] + [1] * (tensor.shape.ndims - 1))
    shape = tf.shape(tensor)
    tiled = tf.reshape(copies, tf.concat([[shape[0] * multiplier], shape[1:]], 0))
    tiled.set_shape([copies.shape[:2].num_elements(), *tensor.shape.as_list()[1:]])
    return tiled


def has_beams(value: Any, least_rank: int) -> bool:
    """Returns whether a part of the state has a row for each beam. Arrays and counters are shared by all beams."""
    if isinstance(value, tf.TensorArray):
        return False
    if value.shape.ndims is None:
        raise ValueError(f"A beam search needs to know the rank of {value}, which is a part of its cell's state.")
    return bool(value.shape.ndims >= least_rank)


def tensor_gather_helper(
    gather_indices: Any, gather_from: Any, batch_size: Any, range_size: Any, gather_shape: Any, name: str | None = None
) -> Any:
    """Picks among the `range_size` choices of each example, which are scalars if `gather_shape` has one element."""
    with tf.name_scope(name, "tensor_gather_helper"):
        rank = len(gather_shape) + 1
        picked = tf.gather(tf.reshape(gather_from, [batch_size, range_size, -1]), gather_indices, batch_dims=1)
        picked = tf.reshape(picked, tf.shape(gather_from)[:rank])
        picked.set_shape(gather_from.shape[:rank])
        return picked


def maybe_tensor_gather_helper(
    gather_indices: Any, gather_from: Any, batch_size: Any, range_size: Any, gather_shape: Any
) -> Any:
    if not has_beams(gather_from, len(gather_shape)):
        return gather_from
    return tensor_gather_helper(gather_indices, gather_from, batch_size, range_size, gather_shape)


def gather_tree(
    step_ids: Any, parent_ids: Any, max_sequence_lengths: Any, end_token: Any, name: str | None = None
) -> Any:
    """Returns each beam's tokens as `[time, batch, beam]`. From its first `end_token` on, all are that token."""
    with tf.name_scope(name, "GatherTree") as scope:
        steps = tf.convert_to_tensor(step_ids, tf.int32)
        tokens = tf.gather(steps, _ancestors(parent_ids, max_sequence_lengths), batch_dims=2)
        has_ended = tf.cumsum(tf.cast(tf.equal(tokens, end_token), tf.int32)) > 0
        beams = tf.where_v2(has_ended | (_times(steps) >= _per_example(max_sequence_lengths)), end_token, tokens)
        return tf.ensure_shape(beams, steps.shape, name=scope)


def gather_tree_from_array(t: Any, parent_ids: Any, sequence_length: Any) -> Any:
    """Sorts what the beams put out at each time, `[time, batch * beam, ...]`, by the final beam that it led to."""
    with tf.name_scope(None, "gather_tree_from_array"):
        lengths, shape = tf.cast(sequence_length, tf.int32), tf.shape(parent_ids)
        ancestors = _ancestors(parent_ids, tf.reduce_max(lengths, 1))
        sources = tf.where_v2(_times(parent_ids) < lengths, ancestors, tf.range(shape[2]))
        by_beam = tf.reshape(t, [shape[0], shape[1], shape[2], -1])
        return tf.reshape(tf.gather(by_beam, sources, batch_dims=2), tf.shape(t))


def _ancestors(parent_ids: Any, lengths: Any) -> Any:
    """Returns the place that each final beam had at each time."""
    parents = tf.convert_to_tensor(parent_ids, tf.int32)
    shape = tf.shape(parents)
    in_place = tf.tile(tf.range(shape[2])[None], [shape[1], 1])
    parents = tf.where_v2(_times(parents) < _per_example(lengths), parents, in_place)
    places = tf.scan(
        lambda later, moves: tf.ensure_shape(tf.gather(moves, later, batch_dims=1), later.shape),
        tf.concat([parents[1:], in_place[None]], 0),
        in_place,
        reverse=True,
    )
    return places[: shape[0]]  # A search of no steps has no places.


def _times(steps: Any) -> Any:
    return tf.range(tf.shape(steps)[0])[:, None, None]


def _per_example(lengths: Any) -> Any:
    return tf.reshape(tf.cast(lengths, tf.int32), [-1, 1])
