import tensorflow as tf
from figures import given, raised
from tensorflow.contrib import legacy_seq2seq as legacy
from tensorflow.contrib.legacy_seq2seq.python.ops.seq2seq import _extract_argmax_and_embed

BATCH, UNITS, WORDS = 2, 3, 5
cells = tf.nn.rnn_cell


def _steps(name, depth, count=2):
    return tf.unstack(given(name, [count, BATCH, depth]))


def _symbols(count=2):
    return tf.unstack(tf.constant([[1, 4], [0, 2], [3, 3]][:count]))


def _projection():
    return given("projection", [UNITS, WORDS]), given("biases", [WORDS])


def losses():
    logits, targets = _steps("logits", WORDS, 3), _symbols(3)
    weights = tf.unstack(given("weights", [3, BATCH], 0, 2) * [1, 0])

    def first_logit(labels, logits):
        return logits[:, 0]

    return {
        "by_example": legacy.sequence_loss_by_example(logits, targets, [each + 1 for each in weights]),
        "_without_weight": legacy.sequence_loss_by_example(logits, targets, weights),
        "columns": legacy.sequence_loss_by_example(logits, [each[:, None] for each in targets], weights, False),
        "mean": legacy.sequence_loss(logits, targets, [tf.ones([BATCH])] * 3),
        "own_sum": legacy.sequence_loss(logits, targets, weights, False, False, first_logit),
        "too_few": raised(legacy.sequence_loss, logits, targets[:1], weights),
    }


def plain_models():
    read, fed = _steps("read", 2), _steps("fed", 2)
    feed_back = _extract_argmax_and_embed(given("embedding", [WORDS, 2]), _projection(), update_embedding=False)
    state = given("state", [BATCH, UNITS])
    return {
        "decoder": legacy.rnn_decoder(fed, state, cells.BasicRNNCell(UNITS), feed_back, scope="own"),
        "basic": legacy.basic_rnn_seq2seq(read, fed, cells.BasicLSTMCell(UNITS)),
        "tied": legacy.tied_rnn_seq2seq(
            read, fed, cells.BasicRNNCell(UNITS), lambda output, step: output[:, :2] * step
        ),
    }


def models_with_embeddings():
    def cell():
        return cells.BasicRNNCell(UNITS)

    symbols, state, yes = _symbols(), given("state", [BATCH, UNITS]), tf.placeholder_with_default(True, [])
    return {
        "decoder": legacy.embedding_rnn_decoder(symbols, state, cell(), WORDS, 2, _projection(), feed_previous=True),
        "model": legacy.embedding_rnn_seq2seq(symbols, symbols, cell(), WORDS, WORDS + 1, 2, feed_previous=yes),
        "tied": legacy.embedding_tied_rnn_seq2seq(symbols, symbols, cell(), WORDS, 2, 4, feed_previous=True),
        "other_size": raised(legacy.embedding_rnn_decoder, symbols, state, cell(), 9, 2, _projection(), scope="other"),
    }


def decoders_with_attention():
    memory = tf.placeholder_with_default(given("memory", [BATCH, 4, 2]), [None, None, 2])
    state = cells.LSTMStateTuple(*_steps("state", UNITS))
    with tf.variable_scope("model", use_resource=True):
        heads = legacy.attention_decoder(
            _steps("fed", 2), state, memory, cells.BasicLSTMCell(UNITS), 4, 2, initial_state_attention=True
        )
    embedding = legacy.embedding_attention_decoder(
        _symbols(),
        state.h,
        memory,
        cells.BasicRNNCell(UNITS),
        WORDS,
        2,
        output_projection=_projection(),
        feed_previous=True,
    )
    return {"heads": heads, "embedding": embedding}


def buckets_as_in_the_translation_tutorial():
    def model(read, fed):
        cell = cells.MultiRNNCell([cells.DropoutWrapper(cells.BasicRNNCell(UNITS)), cells.BasicRNNCell(2)])
        return legacy.embedding_attention_seq2seq(read, fed, cell, WORDS, WORDS, 2)

    symbols, weights = _symbols(), [tf.ones([BATCH])] * 2
    return {
        "buckets": legacy.model_with_buckets(symbols, symbols, symbols, weights, [(1, 1), (2, 2)], model),
        "too_long": raised(legacy.model_with_buckets, symbols, symbols, symbols, weights, [(3, 2)], model),
    }
