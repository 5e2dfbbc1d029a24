import numpy as np
import tensorflow as tf
from figures import given, numbers

crf = tf.contrib.crf


def _with_shape(value, shape):
    return tf.placeholder_with_default(value, shape) if shape else tf.convert_to_tensor(value)


def _everything(steps, lengths, shape=None, integers="int32"):
    potentials = given("potentials", [4, steps, 3], -2, 2)
    if shape:  # Unlike a placeholder, this hides the shape and lets the gradient through.
        potentials = tf.reshape(potentials, tf.placeholder_with_default([4, steps, 3], [3]))
        potentials.set_shape(shape)
    tags = _with_shape(numbers("tags", [4, steps], 0, 3).astype(integers), shape and shape[:2])
    lengths = _with_shape(np.array(lengths, integers), shape and shape[:1])
    allowed = tf.logical_or(tf.one_hot(tags, 3, True, False), numbers("allowed", [4, steps, 3]) > 0)
    likelihood, transitions = crf.crf_log_likelihood(potentials, tags, lengths)
    decoded = crf.crf_decode(potentials, transitions, lengths)
    return {
        "likelihood": likelihood,
        "score": crf.crf_sequence_score(potentials, tags, lengths, transitions),
        "multitag": crf.crf_multitag_sequence_score(potentials, allowed, lengths, transitions),
        "decoded": decoded,
        "shapes": [str(each.shape) for each in decoded],
    }


def known_shapes():
    return _everything(5, [5, 0, 1, 3])


def unknown_shapes():
    return _everything(5, [4, 0, 1, 2], [None, None, 3], "int64")


def one_step():
    return _everything(1, [1, 0, 1, 1])


def one_step_at_run_time():
    return _everything(1, [1, 0, 1, 1], [None, None, 3])


def parts():
    potentials, transitions = given("potentials", [3, 4, 3]), given("transitions", [3, 3])
    tags, lengths = tf.constant([[0, 2, 1, 1], [1, 0, 0, 0], [2, 2, 0, 1]]), tf.constant([9, 0, 2])
    return {
        "unary": crf.crf_unary_score(tags, lengths, potentials),
        "binary": crf.crf_binary_score(tags, lengths, transitions),
        "norm": crf.crf_log_norm(potentials, lengths, transitions),
        "given transitions": crf.crf_log_likelihood(potentials, tags, lengths, transitions),
    }


def cells():
    inputs, state, transitions = given("inputs", [2, 3]), given("state", [2, 3]), given("transitions", [3, 3])
    forward, decoding = crf.CrfForwardRnnCell(transitions), crf.CrfDecodeForwardRnnCell(transitions)
    backward = crf.CrfDecodeBackwardRnnCell(3)
    return {
        "forward": forward(inputs, state),
        "decoding": decoding(inputs, state),
        "backward": backward(tf.constant([[2, 0, 1], [1, 1, 0]]), tf.constant([[0], [2]])),
        "sizes": [[cell.state_size, cell.output_size] for cell in (forward, decoding, backward)],
    }


def in_numpy():
    transitions = numbers("transitions", [4, 4])
    decoded = [crf.viterbi_decode(numbers("scores", [steps, 4]), transitions) for steps in (1, 6)]
    return {"decoded": [[type(tags).__name__, np.array(tags, "int32"), score] for tags, score in decoded]}
