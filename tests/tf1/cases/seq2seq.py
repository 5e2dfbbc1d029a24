import numpy as np
import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib import seq2seq
from tensorflow.contrib.seq2seq.python.ops import attention_wrapper, beam_search_decoder, beam_search_ops, helper
from tensorflow.contrib.seq2seq.python.ops import decoder as decoder_module

BATCH, UNITS, WORDS, BEAMS, END = 3, 4, 6, 3, 2
LENGTHS, MEMORY_LENGTHS, STARTS = [4, 2, 3], [5, 3, 1], [0, 1, 3]
cells = tf.nn.rnn_cell


def _unknown(tensor, axes=1):
    """Hides the first sizes of a tensor, as an input pipeline does."""
    tensor = tf.convert_to_tensor(tensor)
    return tf.placeholder_with_default(tensor, [None] * axes + tensor.shape.as_list()[axes:])


def _with_shapes(values):
    """Returns the values with what the graph knows of their shapes, on which layers further on depend."""
    stacked = [each.stack() if isinstance(each, tf.TensorArray) else each for each in tf.nest.flatten(values)]
    kinds = [isinstance(each, tf.TensorArray) for each in tf.nest.flatten(values)]
    return {"values": stacked, "shapes": " ".join(str(each.shape) for each in stacked), "arrays": kinds}


def _decoded(chooser, output_layer=None, **options):
    decoder = seq2seq.BasicDecoder(cells.BasicRNNCell(UNITS), chooser, given("state", [BATCH, UNITS]), output_layer)
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, **options)
    assert isinstance(decoder, seq2seq.Decoder) and isinstance(outputs, seq2seq.BasicDecoderOutput)
    return _with_shapes((outputs, state, lengths))


def training_then_reusing_inference():
    memory, embedding = _unknown(given("memory", [BATCH, 5, 3]), 2), tf.get_variable("embedding", [WORDS, 2])
    start = cells.LSTMStateTuple(*tf.unstack(_unknown(given("state", [BATCH, 2, UNITS])), axis=1))
    starts, lengths = _unknown(STARTS), _unknown(MEMORY_LENGTHS)

    def parts(beams):
        tiled, tiled_lengths, tiled_start = seq2seq.tile_batch((memory, lengths, start), beams)
        mechanism = seq2seq.BahdanauAttention(3, tiled, tiled_lengths, normalize=True)
        cell = seq2seq.AttentionWrapper(cells.LSTMCell(UNITS), mechanism, 3, alignment_history=True)
        state = cell.zero_state(tf.size(starts) * beams, tf.float32).clone(cell_state=tiled_start)
        return cell, state, tf.layers.Dense(WORDS)

    with tf.variable_scope("model"):
        cell, state, layer = parts(1)
        teacher = seq2seq.TrainingHelper(_unknown(given("inputs", [BATCH, 4, 2]), 2), _unknown(LENGTHS))
        trained = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, teacher, state, layer), impute_finished=True)
    with tf.variable_scope("model", reuse=True):
        cell, state, layer = parts(1)
        chooser = seq2seq.GreedyEmbeddingHelper(embedding, starts, END)
        greedy = seq2seq.dynamic_decode(seq2seq.BasicDecoder(cell, chooser, state, layer), maximum_iterations=5)
    with tf.variable_scope("model", reuse=True):
        cell, state, layer = parts(BEAMS)
        decoder = seq2seq.BeamSearchDecoder(cell, embedding, starts, END, state, BEAMS, layer, 0.6, 0.2)
        searched = seq2seq.dynamic_decode(decoder, maximum_iterations=6)
    assert isinstance(trained[1], seq2seq.AttentionWrapperState)
    assert isinstance(searched[0], seq2seq.FinalBeamSearchDecoderOutput)
    assert isinstance(searched[0].beam_search_decoder_output, seq2seq.BeamSearchDecoderOutput)
    assert isinstance(searched[1], seq2seq.BeamSearchDecoderState)
    return {
        "trained": _with_shapes(trained),
        "_greedy": _with_shapes(greedy),
        "_searched": _with_shapes(searched),
        "names": [each.name for each in (*trained[0], *greedy[0])],
    }


def several_mechanisms_with_resource_variables():
    with tf.variable_scope("model", use_resource=True):
        mechanisms = [
            seq2seq.LuongAttention(UNITS, given("first", [BATCH, 5, 3]), MEMORY_LENGTHS, scale=True),
            seq2seq.LuongAttention(UNITS, given("second", [BATCH, 2, 2])),
        ]
        start = cells.LSTMStateTuple(given("c", [BATCH, UNITS]), given("h", [BATCH, UNITS]))
        attending = seq2seq.AttentionWrapper(
            cells.LSTMCell(UNITS), mechanisms, [2, 3], True, initial_cell_state=start, name="attending"
        )
        cell = cells.MultiRNNCell([attending, cells.BasicRNNCell(2)])
        state = cell.zero_state(BATCH, tf.float32)
        teacher = seq2seq.TrainingHelper(given("inputs", [4, BATCH, 2]), LENGTHS, time_major=True)
        decoder = seq2seq.BasicDecoder(cell, teacher, state)
        decoded = seq2seq.dynamic_decode(decoder, True, maximum_iterations=3, swap_memory=True, scope="own")
    sizes = [str(each) for each in tf.nest.flatten(attending.state_size)]
    return {"decoded": _with_shapes(decoded), "sizes": sizes, "type": type(state[0].cell_state).__name__}


def options_of_the_wrapper():
    memory, inputs = given("memory", [BATCH, 5, 3]), given("inputs", [BATCH, 2])

    def halved(*arguments):
        attention, alignments, state = attention_wrapper._compute_attention(*arguments)
        return attention / 2, alignments, state

    found = {}
    for name, options in {
        "plain": {},
        "own_layer": {"attention_layer": tf.layers.Dense(2, tf.tanh), "attention_fn": halved},
        "own_inputs": {"cell_input_fn": lambda given, attention: given * attention[:, :2], "output_attention": False},
    }.items():
        cell = seq2seq.AttentionWrapper(
            cells.BasicRNNCell(UNITS), seq2seq.LuongAttention(UNITS, memory), name=name, **options
        )
        output, state = cell(inputs, cell(inputs, cell.zero_state(BATCH, tf.float32))[1])
        found[name] = [output, state.attention, state.time, cell.output_size]
    return found


def mechanisms():
    memory, query = given("memory", [BATCH, 5, 3]), given("query", [BATCH, UNITS])
    found = {}
    for name, (kind, options) in {
        "bahdanau": (seq2seq.BahdanauAttention, {"score_mask_value": -1.0, "probability_fn": tf.sigmoid}),
        "swapped": (seq2seq.BahdanauAttention, {"custom_key_value_fn": lambda keys, values: (keys * 2, keys)}),
        "hard": (seq2seq.LuongAttention, {"probability_fn": seq2seq.hardmax}),
        "monotonic": (seq2seq.BahdanauMonotonicAttention, {"normalize": True, "score_bias_init": -1.0}),
        "noisy": (seq2seq.LuongMonotonicAttention, {"scale": True, "sigmoid_noise": 0.5, "sigmoid_noise_seed": 3}),
        "_certain": (seq2seq.LuongMonotonicAttention, {"mode": "hard"}),
    }.items():
        mechanism = kind(UNITS, memory, MEMORY_LENGTHS, **options)
        assert isinstance(mechanism, seq2seq.AttentionMechanism)
        alignments, state = mechanism(query, mechanism.initial_state(BATCH, tf.float32))
        found[name] = [alignments, state, mechanism.values, mechanism.batch_size, mechanism.state_size]
    return found


def monotonic_arithmetic():
    stop, start = given("stop", [2, 5], 0, 1), tf.nn.softmax(given("start", [2, 5]))
    return {
        "recursive": seq2seq.monotonic_attention(_unknown(stop), start, "recursive"),
        "parallel": seq2seq.monotonic_attention(stop, start, "parallel"),
        "_hard": seq2seq.monotonic_attention([[1.0, 0, 0, 1, 1], [1, 0, 0, 0, 0]], np.eye(5, dtype="f")[1:3], "hard"),
        "product": seq2seq.safe_cumprod(given("factors", [2, 4], -0.2, 1.2), 1, reverse=True),
    }


class _LocationSensitive(seq2seq.BahdanauAttention):
    def __call__(self, query, state):
        with tf.variable_scope(None, "location", [query]):
            keys = self._keys + tf.layers.dense(state[:, :, None], self._num_units)
            weights = tf.get_variable("v", [self._num_units])
            score = attention_wrapper._bahdanau_score(self.query_layer(query), keys, weights)
        alignments = self._probability_fn(score, state)
        return alignments, alignments + state


class _Frames(seq2seq.Helper):
    batch_size, sample_ids_shape, sample_ids_dtype = BATCH, tf.TensorShape([]), np.int32

    def initialize(self, name=None):
        return tf.tile([False], [BATCH]), tf.zeros([BATCH, 2])

    def sample(self, time, outputs, state, name=None):
        return tf.tile([0], [BATCH])

    def next_inputs(self, time, outputs, state, sample_ids, name=None):
        return time + 1 >= tf.constant(LENGTHS), outputs[:, -2:], state


def subclasses_as_in_tacotron():
    mechanism = _LocationSensitive(3, given("memory", [BATCH, 5, 3]), MEMORY_LENGTHS)
    cell = seq2seq.AttentionWrapper(cells.GRUCell(UNITS), mechanism, alignment_history=True, output_attention=False)
    decoder = seq2seq.BasicDecoder(cell, _Frames(), cell.zero_state(BATCH, tf.float32))
    return _with_shapes(seq2seq.dynamic_decode(decoder))


def private_parts():
    memory, query = given("memory", [BATCH, 5, UNITS]), given("query", [BATCH, UNITS])
    mask = tf.sequence_mask(MEMORY_LENGTHS)
    score = attention_wrapper._luong_score(query, memory, 0.5)
    base = attention_wrapper._BaseMonotonicAttentionMechanism(
        None, memory, lambda score, previous: score + previous, MEMORY_LENGTHS, tf.layers.Dense(2), score_mask_value=0.0
    )
    assert isinstance(base, attention_wrapper._BaseAttentionMechanism)
    start = base.initial_alignments(BATCH, tf.float32)
    picks = tf.constant([[1, 1], [0, 1], [1, 0]])
    return {
        "memory": attention_wrapper._prepare_memory(memory, memory_mask=mask),
        "masked": attention_wrapper._maybe_mask_score(score, memory_mask=mask, score_mask_value=-3.0),
        "base": [base._probability_fn(score, start), base.keys],
        "monotonic": attention_wrapper._monotonic_probability_fn(score, start, 0, "parallel"),
        "zeros": attention_wrapper._zero_state_tensors(2, BATCH, tf.float32),
        "outputs": decoder_module._create_zero_outputs((2, tf.TensorShape([])), (tf.float32, tf.int32), BATCH),
        "step": helper._unstack_ta(helper._transpose_batch_time(memory)).read(1),
        "coins": helper.bernoulli_sample(logits=numbers("logits", [2, 3]), sample_shape=[2], seed=1),
        "dice": helper.categorical_sample(numbers("logits", [2, 3, 4]), sample_shape=2, seed=1),
        "scalars": beam_search_decoder._tensor_gather_helper(picks * 5, memory[:, :2], BATCH, 2 * UNITS, [-1]),
        "rows": beam_search_decoder._maybe_tensor_gather_helper(picks, memory[:, :2], BATCH, 2, [BATCH * 2, -1]),
        "penalty": beam_search_decoder._length_penalty(LENGTHS, 0.7),
    }


def scheduled_embeddings():
    inputs, embedding = given("inputs", [BATCH, 4, 2]), given("embedding", [UNITS, 2])
    kind = seq2seq.ScheduledEmbeddingTrainingHelper
    return {
        "half": _decoded(kind(inputs, LENGTHS, embedding, 0.4, seed=1, scheduling_seed=2), parallel_iterations=1),
        "_never": _decoded(kind(inputs, LENGTHS, embedding, 0.0)),
    }


def scheduled_outputs():
    inputs, kind = given("inputs", [BATCH, 4, UNITS]), seq2seq.ScheduledOutputTrainingHelper
    extra = {"next_inputs_fn": tf.sin, "auxiliary_inputs": given("auxiliary", [BATCH, 4, 1])}
    return {
        "_plain": _decoded(kind(inputs, _unknown(LENGTHS), 0.5, seed=1), parallel_iterations=1),
        "extra": _decoded(kind(inputs, _unknown(LENGTHS), 0.5, seed=2, **extra), parallel_iterations=1),
    }


def helpers_for_inference():
    embedding, first = given("embedding", [WORDS, 2]), given("first", [BATCH, UNITS])
    sampler = seq2seq.SampleEmbeddingHelper(lambda ids: tf.gather(embedding, ids), STARTS, END, 0.5, seed=4)
    free = seq2seq.InferenceHelper(tf.sin, [UNITS], tf.float32, first, lambda drawn: drawn[:, 0] > 0.3, tf.negative)
    custom = seq2seq.CustomHelper(
        lambda: (tf.constant([False, True, False]), first),
        lambda time, outputs, state: outputs[:, :2],
        lambda time, outputs, state, sample_ids: (tf.fill([BATCH], time > 0), outputs, state * 2),
        [2],
        tf.float32,
    )
    return {
        "_sampled": _decoded(sampler, tf.layers.Dense(WORDS), maximum_iterations=5, parallel_iterations=1),
        "_free": _decoded(free, maximum_iterations=3),
        "_custom": _decoded(custom, impute_finished=True),
    }


def beam_search_with_known_shapes():
    embedding, found = given("embedding", [WORDS, 2], -3, 3), {}
    memory = seq2seq.tile_batch(given("memory", [BATCH, 2, 3]), BEAMS)
    two = [seq2seq.LuongAttention(UNITS, memory), seq2seq.BahdanauAttention(2, memory)]
    attending = seq2seq.AttentionWrapper(cells.BasicRNNCell(UNITS), two, alignment_history=True)
    for name, cell, options in [
        ("_plain", cells.BasicRNNCell(WORDS), {}),
        ("_stack", cells.MultiRNNCell([attending, cells.BasicRNNCell(WORDS)]), {"coverage_penalty_weight": 0.5}),
    ]:
        state = cell.zero_state(BATCH * BEAMS, tf.float32)
        decoder = seq2seq.BeamSearchDecoder(cell, embedding, STARTS, END, state, BEAMS, **options)
        searched = seq2seq.dynamic_decode(decoder, maximum_iterations=7)
        found[name] = dict(_with_shapes(searched), name=searched[0].predicted_ids.name)
    return found


def one_step_of_a_beam_search():
    finished = tf.constant([[False, True, False], [True, True, False]])
    lengths = tf.constant([[3, 2, 3], [1, 2, 3]], tf.int64)
    state = seq2seq.BeamSearchDecoderState((), given("so_far", [2, BEAMS], -3, 0), finished, lengths, ())
    logits, cell_state = given("logits", [2, BEAMS, 4], -3, 3), given("cell", [2, BEAMS, 2])
    step = beam_search_decoder._beam_search_step(3, logits, cell_state, state, tf.constant(2), BEAMS, END, 1.5, 0.0)
    attended = seq2seq.AttentionWrapperState((), (), (), (logits, logits * 2), (), ())
    return {
        "step": _with_shapes(step),
        "of_a_stack": beam_search_decoder.get_attention_probs((attended, cell_state), 0.1),
        "of_a_state": beam_search_decoder.attention_probs_from_attn_state(attended),
    }


def tracing_beams_back():
    draw = np.random.RandomState(0).randint
    tokens, parents = draw(8, size=[5, 4, BEAMS], dtype="int32"), draw(BEAMS, size=[5, 4, BEAMS], dtype="int32")
    history, lengths = given("history", [5, 4 * BEAMS, 2]), draw(6, size=[4, BEAMS])
    return {
        "known": _with_shapes(seq2seq.gather_tree(tokens, parents, [5, 3, 0, 9], END)),
        "unknown": _with_shapes(
            beam_search_ops.gather_tree(_unknown(tokens, 2), _unknown(parents, 2), [1, 2, 4, 5], 7)
        ),
        "empty": seq2seq.gather_tree(tokens[:0], parents[:0], [0] * 4, END),
        "history": beam_search_decoder.gather_tree_from_array(history, tf.constant(parents), lengths),
    }


def losses():
    logits, targets = given("logits", [BATCH, 4, WORDS]), tf.constant(np.arange(12).reshape(BATCH, 4) % WORDS)
    weights = tf.sequence_mask([3, 0, 2], 4, tf.float32) * given("weights", [BATCH, 4], 0.5, 2)
    choices = ["1100", "1000", "0100", "0000", "0011", "0010", "0001", "1001", "0110"]
    found = {each: seq2seq.sequence_loss(logits, targets, weights, *[bit == "1" for bit in each]) for each in choices}
    own = seq2seq.sequence_loss(logits, targets, weights, softmax_loss_function=lambda labels, logits: logits[:, 0])
    return dict(found, own=own)


def mistakes():
    memory, cell = tf.zeros([BATCH, 5, 3]), cells.BasicRNNCell(2)
    mechanism, weights = seq2seq.LuongAttention(UNITS, memory), tf.ones([BATCH, 5])
    wrapper, frames = seq2seq.AttentionWrapper(cell, mechanism), _Frames()
    state = wrapper.zero_state(BATCH, tf.float32)
    return {
        "no decoder": raised(seq2seq.dynamic_decode, cell),
        "no helper": raised(seq2seq.BasicDecoder, cell, None, state),
        "no layer": raised(seq2seq.BasicDecoder, cell, frames, state, tf.tanh),
        "no mechanism": raised(seq2seq.AttentionWrapper, cell, [memory]),
        "too many layers": raised(seq2seq.AttentionWrapper, cell, mechanism, [2, 2]),
        "other batch": raised(wrapper.zero_state, BATCH + 1, tf.float32),
        "other shape": raised(state.clone, cell_state=weights),
        "bare state": raised(wrapper, weights, state.cell_state),
        "other depth": raised(mechanism, weights, None),
        "one start": raised(seq2seq.GreedyEmbeddingHelper, weights, 0, END),
        "not tiled": raised(seq2seq.BeamSearchDecoder, cell, weights, STARTS, END, state.cell_state, BEAMS),
        "scalar": raised(seq2seq.tile_batch, 1.0, 2),
        "mode": raised(seq2seq.monotonic_attention, weights, weights, "soft"),
        "sum and average": raised(seq2seq.sequence_loss, memory, weights, weights, sum_over_batch=True),
        "flat logits": raised(seq2seq.sequence_loss, weights, weights, weights),
    }
