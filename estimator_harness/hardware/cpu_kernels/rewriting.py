"""Replaces a graph's convolutions, matrix products, softmaxes and batch normalizations with the harness's operations.

Whether a node is replaced depends on its attributes and static shapes, and never on what a run fetches.
"""

import tensorflow as tf

from estimator_harness.hardware.cpu_kernels.formulas import join_into_formulas
from estimator_harness.hardware.cpu_kernels.nodes import (
    FLOAT,
    MOST_AXES,
    Graph,
    Node,
    Sides,
    controls,
    float_bits,
    has_channels_last,
    is_float32,
    operands,
    split,
)

_CONVOLUTIONS = {
    # The harness's operation, and the input that gives only the sizes of the result.
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), ("HarnessConv", None)),
    **dict.fromkeys(
        ("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"),
        ("HarnessConvBackpropInput", 0),
    ),
    **dict.fromkeys(
        ("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter"),
        ("HarnessConvBackpropFilter", 1),
    ),
}
_PRODUCTS = {
    "MatMul": ("transpose_a", "transpose_b"),
    **dict.fromkeys(("BatchMatMul", "BatchMatMulV2"), ("adj_x", "adj_y")),
}
_NORMALIZATIONS = {"FusedBatchNorm": 5, "FusedBatchNormV2": 5, "FusedBatchNormV3": 6}
"""The number of outputs of each kind."""
_NORMALIZATION_GRADIENTS = ("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
_DEFAULT_EPSILON = 1e-4
_LONGEST_SOFTMAX = 8


def rewrite(graph: Graph) -> None:
    if graph.settings is None:
        return
    normalizations = []
    for node in [node for node in graph.nodes.values() if is_float32(node) and has_channels_last(node)]:
        is_training = "is_training" not in node.attr or node.attr["is_training"].b
        if node.op in _CONVOLUTIONS:
            _replace_convolution(graph, node)
        elif node.op in _PRODUCTS and len(graph.shape(node.name) or ()) <= MOST_AXES:
            graph.become(node, "HarnessMatMul", [int(node.attr[name].b) for name in _PRODUCTS[node.op]])
        elif node.op in ("Softmax", "LogSoftmax") and _has_short_rows(graph.shape(node.name) or ()):
            graph.become(node, "HarnessSoftmax", [int(node.op == "LogSoftmax")])
        elif node.op in _NORMALIZATIONS and is_training:
            normalizations.append(node)
        elif node.op in _NORMALIZATION_GRADIENTS and is_training:
            graph.become(node, "HarnessBatchNormGrad", [float_bits(node, "epsilon", _DEFAULT_EPSILON)], outputs=5)
    _split_normalizations(graph, normalizations)
    join_into_formulas(graph)
    graph.drop_removed_nodes()


def _has_short_rows(shape: Sides) -> bool:
    return 0 < len(shape) <= MOST_AXES and 0 < shape[-1] <= _LONGEST_SOFTMAX


def _replace_convolution(graph: Graph, node: Node) -> None:
    op, sizes_at = _CONVOLUTIONS[node.op]
    is_depthwise, rank = node.op.startswith("Depthwise"), 5 if "3D" in node.op else 4
    image, kernel = (graph.shape(node.name if n == sizes_at else node.input[n]) or (-1,) * rank for n in (0, 1))
    if is_depthwise:
        is_plain = kernel[-1] == 1 and max(_integers(node, "dilations"), default=1) <= 1
    elif -1 in (image[-1], kernel[-2]):
        is_plain = rank == 5  # Only 2D convolutions can have groups of channels on a CPU.
    else:
        is_plain = image[-1] == kernel[-2]
    has_usual_sizes = sizes_at is None or graph.shape(node.input[sizes_at]) in ((rank,), (-1,), None)
    has_int64_sizes = "Tshape" in node.attr and node.attr["Tshape"].type != tf.int32.as_datatype_enum
    strides, dilations = list(node.attr["strides"].list.i), _integers(node, "dilations") or [1] * rank
    pads = _integers(node, "explicit_paddings") or [0] * 2 * rank
    moves_only_in_space = [*strides[:: rank - 1], *dilations[:: rank - 1]] == [1] * 4 and not any(pads[:2] + pads[-2:])
    is_valid = len(strides) == len(dilations) == rank and min(strides + dilations) > 0 and min(pads) >= 0
    if is_plain and has_usual_sizes and is_valid and moves_only_in_space and not has_int64_sizes:
        axes = [word for n in range(1, rank - 1) for word in (strides[n], dilations[n], *pads[2 * n : 2 * n + 2])]
        words = [rank, int(is_depthwise), int(node.attr["padding"].s == b"SAME"), *axes]
        graph.become(node, op, words, sizes_at=sizes_at)


def _integers(node: Node, name: str) -> list[int]:
    return list(node.attr[name].list.i) if name in node.attr else []


def _split_normalizations(graph: Graph, normalizations: list[Node]) -> None:
    """Splits each normalization into its statistics and element-wise operations, which can join what follows them."""
    moved: dict[tuple[str, int], str] = {}
    for node in normalizations:
        shape = graph.shape(node.name)
        statistics = graph.add(node, "statistics", "", node.input, shape and shape[-1:])
        words = [float_bits(node, "epsilon", _DEFAULT_EPSILON), float_bits(node, "exponential_avg_factor", 1)]
        graph.become(statistics, "HarnessBatchNormStatistics", words, outputs=7)
        result = node.input[0]
        for op, port in (("Sub", 3), ("Mul", 0), ("AddV2", 6)):
            result = graph.add(node, op, op, [result, f"{statistics.name}:{port}"], shape).name
        outputs = [result, *(f"{statistics.name}:{port}" for port in range(1, _NORMALIZATIONS[node.op]))]
        if node.name not in graph.preserved:
            moved |= {(node.name, port): output for port, output in enumerate(outputs)}
        node.op, node.input[:] = "IdentityN", outputs
        node.ClearField("attr")
        node.attr["T"].list.type.extend([FLOAT] * len(outputs))

    awaited = {split(each)[0] for node in graph.nodes.values() for each in controls(node)}
    for node in graph.nodes.values():
        for index, operand in enumerate(operands(node)):
            if output := moved.get(split(operand)):
                node.input[index] = output
    for node in normalizations:
        if node.name not in graph.preserved and node.name not in awaited:
            del graph.nodes[node.name]
