import copy

import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib.rnn.python.ops import core_rnn_cell, rnn_cell

rnn = tf.contrib.rnn
LENGTHS = [3, 0, 2]


def _sequence(width=2):
    return given("sequence", [3, 3, width])


def _step(cell, inputs=None, scope=None):
    """Takes one step from a state that is not zero."""
    zeros = cell.zero_state(2, tf.float32)
    parts = [part + numbers(f"state {at}", part.shape.as_list()) for at, part in enumerate(tf.nest.flatten(zeros))]
    inputs = given("inputs", [2, 2]) if inputs is None else inputs
    return {
        "step": cell(inputs, tf.nest.pack_sequence_as(zeros, parts), scope=scope),
        "sizes": str([cell.state_size, cell.output_size]),
    }


def _steps(*cells):
    inputs, found = given("inputs", [2, 2]), {}
    for at, cell in enumerate(cells):
        with tf.variable_scope(f"at_{at}"):
            found[str(at)] = _step(cell, inputs)
    return found


def _looped(cell):
    return {"looped": tf.nn.dynamic_rnn(cell, _sequence(), LENGTHS, dtype=tf.float32)}


def _half():
    return tf.constant_initializer(0.5)


def cells_that_tensorflow_kept():
    lstm = rnn.LSTMCell(2, use_peepholes=True, num_proj=2, cell_clip=0.5)
    wrapped = [rnn.DropoutWrapper(rnn.GRUCell(2)), rnn.DeviceWrapper(rnn.BasicRNNCell(2), "/cpu:0")]
    stack = rnn.MultiRNNCell([rnn.BasicLSTMCell(2), rnn.ResidualWrapper(lstm), *wrapped])
    return {
        "stack": _step(stack),
        "same classes": [
            rnn.RNNCell is tf.nn.rnn_cell.RNNCell,
            issubclass(rnn.LSTMCell, rnn.LayerRNNCell),
            issubclass(rnn.LSTMBlockCell, rnn.LayerRNNCell),
            issubclass(rnn.LayerRNNCell, tf.layers.Layer),
            issubclass(rnn.TimeReversedFusedRNN, rnn.FusedRNNCell),
            issubclass(rnn.LSTMBlockFusedCell, rnn.LSTMBlockWrapper),
        ],
        "transposed": rnn.transpose_batch_time(tf.reshape(tf.range(6), [2, 3, 1])),
        "batch": rnn.best_effort_input_batch_size([tf.zeros([2, 3])]),
    }


def cells_of_the_user():
    class Building(rnn.LayerRNNCell):
        state_size = output_size = 2

        def build(self, shape):
            self.kernel = self.add_variable("kernel", [shape[1].value, 2])

        def call(self, inputs, state):
            return tf.matmul(inputs, self.kernel) + state, state

    class Calling(rnn.RNNCell):
        state_size = output_size = 2

        def call(self, inputs, state):
            with tf.variable_scope("gates"):
                gate = core_rnn_cell._Linear([inputs, state], 2, True, bias_initializer=_half())([inputs, state])
            output = gate * core_rnn_cell._linear(inputs, 2, False, kernel_initializer=_half())
            return output, output

    cell = rnn.MultiRNNCell([Building(), Calling()])
    return {"unrolled": rnn.static_rnn(cell, tf.unstack(_sequence())[:2], dtype=tf.float32)}


def partitioned_linear():
    with tf.variable_scope("cut", partitioner=tf.fixed_size_partitioner(2)):
        return {"product": core_rnn_cell._linear(given("inputs", [2, 4]), 2, True)}


def block_cells():
    return _steps(
        rnn.LSTMBlockCell(3),
        rnn.LSTMBlockCell(3, forget_bias=0.3, cell_clip=0.2, use_peephole=True),
        rnn.GRUBlockCell(cell_size=3),
        rnn.GRUBlockCellV2(3, name="second"),
    )


def loop_with_unknown_shapes_and_resource_variables():
    cells = [rnn.LSTMBlockCell(3), rnn.GRUBlockCellV2(2), rnn.LayerNormBasicLSTMCell(4, layer_norm=False)]
    cell = rnn.OutputProjectionWrapper(rnn.MultiRNNCell(cells), 2)
    sequence = tf.placeholder_with_default(numbers("sequence", [3, 3, 2]), [None, None, 2])
    with tf.variable_scope("model", use_resource=True, initializer=tf.random_normal_initializer(stddev=0.3)):
        return {"looped": tf.nn.dynamic_rnn(cell, sequence, LENGTHS, dtype=tf.float32)}


def reuse():
    inputs, found = given("inputs", [2, 2]), {}
    for make in (rnn.LSTMBlockCell, rnn.UGRNNCell):
        cell = make(2)
        twin = copy.deepcopy(cell)
        with tf.variable_scope("first"):
            _step(cell, inputs)
            sharing = _step(make(2, reuse=True), inputs)
        with tf.variable_scope("second"):
            found[make.__name__] = [sharing, _step(cell, inputs), _step(twin, inputs), len(cell.trainable_weights)]
    return found


def fused_cells():
    sequence, state = _sequence(), (given("memory", [3, 2]), given("output", [3, 2]))
    unknown = tf.placeholder_with_default(numbers("unknown", [4, 3, 2]), [None, None, 2])
    lengths = tf.placeholder_with_default(LENGTHS, [None])
    backward = rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))
    tuned = rnn.LSTMBlockFusedCell(2, forget_bias=0.3, cell_clip=0.4, use_peephole=True, name="tuned")
    found = {
        "plain": rnn.LSTMBlockFusedCell(2)(sequence, dtype=tf.float32),
        "backward": backward(unknown, dtype=tf.float32, sequence_length=lengths),
        "backward in full": backward(sequence, dtype=tf.float32),
        "tuned": tuned(sequence, initial_state=state, sequence_length=LENGTHS, scope="given"),
        "empty": tuned(sequence, initial_state=state, sequence_length=[0, 0, 0]),
    }
    return dict(found, shapes=[str(each.shape) for key in sorted(found) for each in tf.nest.flatten(found[key])])


def fused_adaptors():
    sequence = given("sequence", [2, 3, 2])
    static = rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2))
    dynamic = rnn.TimeReversedFusedRNN(rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2), use_dynamic_rnn=True))
    return {
        "static": static(sequence, dtype=tf.float32),
        "dynamic": dynamic(tf.unstack(sequence), dtype=tf.float32, sequence_length=[2, 0, 1], scope="dynamic"),
    }


def dynamic_stack():
    forward, backward = ([rnn.BasicRNNCell(size) for size in (2, 1)] for _ in range(2))
    states = [given("lower", [3, 2]), given("upper", [3, 1])]
    return {
        "stack": rnn.stack_bidirectional_dynamic_rnn(
            forward, backward, _sequence(), None, states, tf.float32, LENGTHS, time_major=True
        )
    }


def static_stack():
    forward, backward = ([rnn.BasicRNNCell(size) for size in (2, 1)] for _ in range(2))
    steps, states = tf.unstack(given("sequence", [2, 3, 2])), [given("lower", [3, 2]), given("upper", [3, 1])]
    return {"stack": rnn.stack_bidirectional_rnn(forward, backward, steps, states, dtype=tf.float32, scope="stack")}


def wrappers():
    ids = tf.constant([[1], [3]])
    return {
        "embedding": _step(rnn.EmbeddingWrapper(rnn.LSTMBlockCell(2), 4, 3), ids),
        "given embedding": _step(rnn.EmbeddingWrapper(rnn.BasicRNNCell(2), 4, 3, _half()), ids, "given"),
        "others": _steps(
            rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 3),
            rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 3, tf.nn.relu),
            rnn.OutputProjectionWrapper(rnn.BasicRNNCell(2), 3, tf.sigmoid),
            rnn.MultiRNNCell([rnn.HighwayWrapper(rnn.BasicRNNCell(2))]),
            rnn.HighwayWrapper(rnn.BasicRNNCell(2), couple_carry_transform_gates=False, carry_bias_init=0.5),
        ),
    }


def compiled():
    return _step(rnn.CompiledWrapper(rnn.BasicRNNCell(2)))


def attention():
    return _steps(
        rnn.AttentionCellWrapper(rnn.LSTMBlockCell(2), 3),
        rnn.AttentionCellWrapper(rnn.BasicRNNCell(2), 2, 3, 4, input_size=5, state_is_tuple=False),
    )


def layer_norm():
    keep = tf.placeholder_with_default(1.0, [])
    dropping = rnn.LayerNormBasicLSTMCell(400, layer_norm=False, dropout_keep_prob=0.25)
    with tf.Graph().as_default():
        memory = dropping(tf.ones([50, 1]), dropping.zero_state(50, tf.float32))[1].c
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            kept = (session.run(memory) != 0).mean()
    return {
        "cells": _steps(
            rnn.LayerNormBasicLSTMCell(4),
            rnn.LayerNormBasicLSTMCell(4, 0.3, None, tf.nn.softsign, True, 0.7, 0.1, keep),
        ),
        "keeps a quarter": bool(0.22 < kept < 0.28),
    }


def normalized_cells():
    options = {"use_peepholes": True, "initializer": _half(), "num_proj": 2, "proj_clip": 0.4, "forget_bias": 0.3}
    options["activation"] = tf.nn.softsign
    norm = {"layer_norm": True, "norm_gain": 0.7, "norm_shift": 0.1}
    return _steps(
        rnn_cell.LayerNormLSTMCell(2),
        rnn_cell.LayerNormLSTMCell(4, cell_clip=0.6, **options, **norm),
        rnn_cell.WeightNormLSTMCell(2, norm=False),
        rnn_cell.WeightNormLSTMCell(3, cell_clip=0.3, **options),
        rnn.CoupledInputForgetGateLSTMCell(2),
        rnn.CoupledInputForgetGateLSTMCell(
            4, num_unit_shards=3, num_proj_shards=2, state_is_tuple=False, **options, **norm
        ),
    )


def weight_norm_in_a_loop():
    return _looped(rnn_cell.WeightNormLSTMCell(2))


def convolutional_cells():
    cells = [
        rnn.Conv1DLSTMCell(input_shape=[3, 2], output_channels=2, kernel_shape=[2], skip_connection=True),
        rnn.Conv2DLSTMCell(input_shape=[3, 2, 2], output_channels=1, kernel_shape=[3, 2], use_bias=False),
        rnn.Conv3DLSTMCell(input_shape=[2, 2, 2, 1], output_channels=1, kernel_shape=[1, 2, 2], forget_bias=0.3),
        rnn.ConvLSTMCell(2, [2, 2, 1], 2, (1, 1)),
    ]
    return {cell.name: _step(cell, given(cell.name, [2, *cell._input_shape])) for cell in cells}


def independent_cells():
    options = {"activation": tf.nn.softsign, "kernel_initializer": _half(), "bias_initializer": _half()}
    return _steps(
        rnn.IndRNNCell(3),
        rnn.IndyGRUCell(3),
        rnn.IndyGRUCell(2, **options),
        rnn.IndyLSTMCell(3),
        rnn.IndyLSTMCell(2, forget_bias=0.3, **options),
        rnn.SRUCell(3),
    )


def gated_cells():
    return _steps(
        rnn.UGRNNCell(3, _half(), 0.3, tf.nn.softsign),
        rnn.IntersectionRNNCell(2),
        rnn.IntersectionRNNCell(3, 3, _half(), 0.3, tf.nn.softsign),
        rnn.NASCell(3),
        rnn.NASCell(3, num_proj=2, use_bias=True),
        rnn.GLSTMCell(2),
        rnn.GLSTMCell(4, _half(), 2, 2, 0.3, tf.nn.softsign),
    )


def phased_cells():
    def with_fixed_periods(getter, name, **options):
        """The phase is drawn below the period, and a value made from two draws cannot be recorded."""
        if name.endswith("period"):
            options["initializer"] = tf.constant_initializer([2, 3, 4, 5])
        return getter(name, **options)

    inputs = (tf.constant([[0.9], [7.3]], tf.float64), given("features", [2, 2]))
    with tf.Graph().as_default():
        _step(rnn.PhasedLSTMCell(500), (tf.zeros([2, 1]), tf.zeros([2, 1])))
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            period, phase = session.run(tf.global_variables(".*/(period|phase):0"))
    with tf.variable_scope("fixed", custom_getter=with_fixed_periods):
        return {
            "plain": _step(rnn.PhasedLSTMCell(4), inputs),
            "tuned": _step(rnn.PhasedLSTMCell(4, True, 0.1, 0.6, trainable_ratio_on=False), inputs, "tuned"),
            "drawn": [bool(each) for each in (period.min() >= 1, period.max() <= 1000, (phase <= period).all())],
            "log-uniform": bool(0.35 < (period < 1000**0.5).mean() < 0.65),
        }


def mistakes():
    cell, sequence = rnn.BasicLSTMCell(2), tf.zeros([1, 1, 2])
    return {
        "errors": [
            raised(rnn.GRUBlockCell),
            raised(rnn.LSTMBlockFusedCell(2), tf.zeros([1, 2]), dtype=tf.float32),
            raised(rnn.OutputProjectionWrapper, cell, 0),
            raised(rnn.OutputProjectionWrapper, "no cell", 1),
            raised(rnn.AttentionCellWrapper, cell, 2, state_is_tuple=False),
            raised(rnn.GLSTMCell, 3, number_of_groups=2),
            raised(rnn.ConvLSTMCell, 2, [3, 1], 1, [1, 1]),
            raised(rnn.stack_bidirectional_dynamic_rnn, [cell], [cell, cell], sequence),
            raised(rnn.stack_bidirectional_rnn, [], [], [sequence]),
            raised(core_rnn_cell._linear, [], 2, True),
            raised(core_rnn_cell._linear, tf.placeholder(tf.float32, [2, None]), 2, True),
        ]
    }
