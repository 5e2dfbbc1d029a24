"""The cuDNN layers of 1.15 run only on a GPU, but their graphs can be built anywhere.

So on 1.15 a layer gives the names and first values that it would write to a checkpoint, and the cells that its
documentation names as its equals do the arithmetic with them.
"""

import sys

import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib.cudnn_rnn.python.layers import cudnn_rnn as layers
from tensorflow.contrib.cudnn_rnn.python.ops import cudnn_rnn_ops

cudnn = tf.contrib.cudnn_rnn
IS_1_15 = "estimator_harness" not in sys.modules
CELLS = {
    "lstm": cudnn.CudnnCompatibleLSTMCell,
    "gru": cudnn.CudnnCompatibleGRUCell,
    "rnn_tanh": tf.nn.rnn_cell.BasicRNNCell,
    "rnn_relu": lambda units: tf.nn.rnn_cell.BasicRNNCell(units, tf.nn.relu),
}


def _by_shape(shape, dtype):
    return tf.constant(numbers(str(list(shape)), shape), dtype)


def _first_checkpoint(make, shape, is_built_by_hand=False):
    """Returns the name of a layer's scope, and the values that it saves before any training."""
    with tf.Graph().as_default(), tf.Session() as session:
        layer = make()
        if is_built_by_hand:
            layer.build(shape)
        layer(tf.zeros(shape))
        if not IS_1_15:
            session.run(tf.global_variables_initializer())
            return layer.scope_name, session.run({each.op.name: each for each in layer.trainable_variables})
        (packing,) = [op for op in session.graph.get_operations() if op.type == "CudnnRNNCanonicalToParams"]
        pieces = list(packing.inputs)[3:]
        half = len(pieces) // 2
        kernels, biases = layer.saveable.format_converter._cu_canonical_to_tf_canonical(pieces[:half], pieces[half:])
        graph = tf.graph_util.extract_sub_graph(session.graph_def, [each.op.name for each in kernels + biases])
    with tf.Graph().as_default(), tf.Session() as session:
        values = session.run(tf.import_graph_def(graph, return_elements=[each.name for each in kernels + biases]))
    return layer.scope_name, {spec.name: value for spec, value in zip(layer.saveable.specs, values)}


def _by_compatible_cells(make, sequence, state, lengths):
    def from_checkpoint(getter, name, **options):
        return getter(name, **dict(options, initializer=tf.constant_initializer(saved[name])))

    layer, (scope, saved) = make(), _first_checkpoint(make, sequence.shape)
    cells = [CELLS[layer.rnn_mode](layer.num_units) for _ in range(layer.num_layers * layer.num_dirs)]
    state = state or [tf.zeros(shape) for shape in layer.state_shape(sequence.shape[1].value)]
    states = [
        tf.nn.rnn_cell.LSTMStateTuple(*parts[::-1]) if len(parts) == 2 else parts[0]
        for parts in zip(*map(tf.unstack, state))
    ]
    with tf.variable_scope(scope, custom_getter=from_checkpoint):
        if layer.num_dirs == 1:
            stack = tf.nn.rnn_cell.MultiRNNCell(cells)
            outputs, finals = tf.nn.dynamic_rnn(stack, sequence, lengths, tuple(states), time_major=True)
        else:
            outputs, *sides = tf.contrib.rnn.stack_bidirectional_dynamic_rnn(
                cells[::2], cells[1::2], sequence, states[::2], states[1::2], sequence_length=lengths, time_major=True
            )
            finals = [final for pair in zip(*sides) for final in pair]
    assert {each.op.name for each in tf.global_variables()} == set(saved)
    return outputs, tuple(tf.stack(part) for part in zip(*[tf.nest.flatten(final)[::-1] for final in finals]))


def _run(kind, depth, state_parts=0, lengths=None, time_major=True, **options):
    def make():
        return kind(depth, 2, kernel_initializer=_by_shape, bias_initializer=_by_shape, **options)

    def relaid(values):
        return tf.nest.map_structure(lambda each: each if time_major else tf.transpose(each, [1, 0, 2]), values)

    sequence, shapes = given("sequence", [4, 3, 1]), make().state_shape(3)
    state = tuple(given(f"state {part}", shapes[part]) for part in range(state_parts))
    if IS_1_15:
        return {"run": _by_compatible_cells(make, sequence, state, lengths)}
    return {"run": relaid(make()(relaid(sequence), relaid(state) or None, lengths, time_major, training=False))}


def lstm():
    return _run(cudnn.CudnnLSTM, 2, dropout=0.5)


def bidirectional_lstm():
    return _run(cudnn.CudnnLSTM, 2, 2, [3, 1, 2], direction=layers.CUDNN_RNN_BIDIRECTION, name="both")


def bidirectional_gru():
    return _run(cudnn.CudnnGRU, 1, 1, direction="bidirectional")


def tanh_with_the_batch_first():
    return _run(cudnn.CudnnRNNTanh, 1, 1, [4, 1, 2], time_major=False)


def relu():
    return _run(cudnn.CudnnRNNRelu, 1, input_mode=layers.CUDNN_INPUT_AUTO_MODE)


def default_initial_values():
    """Each block of a kernel is uniform within a limit of its own."""
    _, saved = _first_checkpoint(lambda: cudnn.CudnnGRU(1, 200), [1, 1, 50], is_built_by_hand=True)
    return {
        name: [round(float(abs(rows).max()), 2) for rows in (each[:50], each[-50:])] for name, each in saved.items()
    }


def compatible_cells():
    inputs, state = given("inputs", [2, 3]), given("state", [2, 2])
    return {
        "lstm": cudnn.CudnnCompatibleLSTMCell(2)(inputs, (state, -state)),
        "gru": cudnn.CudnnCompatibleGRUCell(2)(inputs, state),
        "given": cudnn.CudnnCompatibleGRUCell(2, kernel_initializer=tf.constant_initializer(0.5))(inputs, state),
    }


def settings():
    layer = cudnn.CudnnLSTM(2, 3, direction="bidirectional")
    names = [name for name in dir(layers) if name.startswith("CUDNN_") and not name.endswith("_PER_LAYER")]
    return {
        "layer": [layer.num_layers, layer.num_units, layer.num_dirs, layer.input_mode, str(layer.state_shape(5))],
        "constants": {name: [getattr(layers, name), getattr(cudnn_rnn_ops, name)] for name in names},
        "errors": [
            raised(cudnn.CudnnGRU, 1, 1, direction="up"),
            raised(cudnn.CudnnGRU, 1, 1, input_mode="none"),
            raised(cudnn.CudnnGRU, 1, 1, dtype=tf.int32),
            raised(cudnn.CudnnGRU(1, 1), tf.zeros([1, 1])),
        ],
    }


def what_only_a_gpu_could_show():
    """Nothing here is compared with 1.15: it checks what 1.15 documents, and our refusals."""
    if IS_1_15:
        return {"drops between layers": [False, True], "shared": 4, "refusals": ["Unsupported"] * 3}
    with tf.Graph().as_default(), tf.Session() as session, tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
        sequence, drops = tf.ones([2, 5, 4]), []
        for depth in (1, 2):
            layer = cudnn.CudnnLSTM(depth, 4, dropout=0.5, seed=1, name="lstm")
            with tf.variable_scope(tf.get_variable_scope()):
                drops.append(tf.reduce_any(tf.not_equal(layer(sequence)[0], layer(sequence, training=False)[0])))
        session.run(tf.global_variables_initializer())
        found = {"drops between layers": session.run(tf.stack(drops)).tolist(), "shared": len(tf.global_variables())}
        renaming = cudnn.CudnnLSTM(1, 4)
        renaming._saveable_cls = cudnn.CudnnLSTMSaveable
        found["refusals"] = [
            raised(renaming, sequence),
            raised(cudnn.CudnnGRU(1, 4, input_mode="skip_input"), sequence),
            raised(cudnn.CudnnLSTM, 1, 4, dtype=tf.float64),
        ]
    return found
