"""The `tf.summary` ops of the training graph, as one tensor that every step can fetch."""

import tensorflow as tf


class Summaries:
    """A second set of fetches would be optimized anew, which takes seconds and can change the step's rounding.

    So each step fetches the same tensor, and a fed switch decides whether the summaries in it are computed.
    """

    def __init__(self, scaffold: tf.compat.v1.train.Scaffold) -> None:
        self._graph = tf.compat.v1.get_default_graph()
        originals = tf.compat.v1.get_collection(tf.compat.v1.GraphKeys.SUMMARIES)
        if scaffold.summary_op is not None:
            originals = tf.nest.flatten(scaffold.summary_op)
        self.switch = tf.compat.v1.placeholder(tf.bool, [], name="write_summaries")
        self.serialized = tf.cond(
            self.switch,
            lambda: tf.raw_ops.MergeSummary(inputs=[_repeat_in_branch(summary) for summary in originals]),
            lambda: tf.constant(b""),
        )

    def scalars(self, serialized: bytes) -> dict[str, float]:
        values = tf.compat.v1.Summary.FromString(serialized).value
        by_tag = {value.tag: value.simple_value for value in values if value.HasField("simple_value")}
        return {self._asked_name(tag, by_tag): number for tag, number in by_tag.items()}

    def _asked_name(self, tag: str, taken: dict[str, float]) -> str:
        """TensorFlow appends `_1` to a summary's name when an operation has that name already."""
        name = tag.removesuffix("_1")
        try:
            self._graph.get_operation_by_name(name)
        except (KeyError, ValueError):
            return tag
        return tag if name in taken else name


def _repeat_in_branch(summary: tf.Tensor) -> tf.Tensor:
    op = summary.op
    if "Summary" not in op.type:
        return summary
    return tf.compat.v1.get_default_graph().create_op(op.type, list(op.inputs), attrs=dict(op.node_def.attr)).outputs[0]
