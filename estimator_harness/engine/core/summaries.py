"""The `tf.summary` ops of the training graph, as one tensor that every step can fetch."""

import tensorflow as tf


class Summaries:
    """Merges the summaries into the tensor `serialized`, which is empty unless the placeholder `switch` is fed true.

    Every step can then have the same fetches. TensorFlow would optimize the graph again for a second set of fetches,
    which takes seconds and can change the step's rounding.
    """

    def __init__(self, scaffold: tf.compat.v1.train.Scaffold) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        originals = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SUMMARIES)
        if scaffold.summary_op is not None:
            originals = tf.nest.flatten(scaffold.summary_op)
        self.switch = tf.compat.v1.placeholder(tf.bool, [], name="write_summaries")
        self.serialized = tf.cond(
            self.switch,
            lambda: tf.raw_ops.MergeSummary(inputs=[_copy_into_branch(summary) for summary in originals]),
            lambda: tf.constant(b""),
        )

    def scalars(self, serialized: bytes) -> dict[str, float]:
        """Returns the scalar summaries in a fetched value of `serialized`, by name."""
        values = tf.compat.v1.Summary.FromString(serialized).value
        by_tag = {value.tag: value.simple_value for value in values if value.HasField("simple_value")}
        return {self._requested_name(tag, by_tag): number for tag, number in by_tag.items()}

    def _requested_name(self, tag: str, taken: dict[str, float]) -> str:
        """Returns `tag` without the `_1` that TensorFlow appends when an operation already has the summary's name."""
        name = tag.removesuffix("_1")
        try:
            self._graph.get_operation_by_name(name)
        except (KeyError, ValueError):
            return tag
        return tag if name in taken else name


def _copy_into_branch(summary: tf.Tensor) -> tf.Tensor:
    """Recreates a summary op in the current branch of a `cond`, so that it runs only when the branch does."""
    op = summary.op
    if "Summary" not in op.type:
        return summary
    return tf.compat.v1.get_default_graph().create_op(op.type, list(op.inputs), attrs=dict(op.node_def.attr)).outputs[0]
