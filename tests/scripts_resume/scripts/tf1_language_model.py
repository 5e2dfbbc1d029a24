"""Predicts the last word of a sentence with a recurrent network. It was written for TensorFlow 1.12."""

import json
import os
import random

import tensorflow as tf

flags = tf.app.flags
flags.DEFINE_string("output_dir", None, "The folder for the data, the model and the results.")
flags.DEFINE_integer("train_steps", 100, "The number of steps in all.")
flags.DEFINE_integer("units", 8, "The size of the embeddings and of the state.")
flags.DEFINE_float("keep_prob", 0.8, "The share of the units that dropout keeps.")
FLAGS = flags.FLAGS

WORDS = [a + b for a in ("ka", "lo", "mi", "nu", "po") for b in ("ra", "se", "ti", "vo", "zu")]


def path_of(name):
    return os.path.join(FLAGS.output_dir, name)


def write_corpus(name, count):
    generator = random.Random(count)
    with open(path_of(name), "w") as file:
        for _ in range(count):
            first = generator.randrange(len(WORDS))
            words = [WORDS[(first + place) % len(WORDS)] for place in range(generator.randint(3, 6))]
            file.write(" ".join(words) + "\n")


def input_fn(name, vocabulary, training):
    table = tf.contrib.lookup.index_table_from_tensor(vocabulary, default_value=0)

    def encode(line):
        ids = table.lookup(tf.string_split([line]).values)
        return {"words": ids[:-1], "length": tf.size(ids) - 1}, ids[-1]

    dataset = tf.data.TextLineDataset(path_of(name))
    if training:
        dataset = dataset.shuffle(64).repeat()
    dataset = dataset.map(encode).padded_batch(8, ({"words": [None], "length": []}, [])).prefetch(1)
    iterator = dataset.make_initializable_iterator()
    tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
    return iterator.get_next()


def model_fn(features, labels, mode, params):
    size = params["vocabulary_size"]
    embedded = tf.nn.embedding_lookup(tf.get_variable("embeddings", [size, FLAGS.units]), features["words"])
    cell = tf.nn.rnn_cell.GRUCell(FLAGS.units)
    if mode == tf.estimator.ModeKeys.TRAIN:
        cell = tf.nn.rnn_cell.DropoutWrapper(cell, input_keep_prob=FLAGS.keep_prob, state_keep_prob=FLAGS.keep_prob)
    _, state = tf.nn.dynamic_rnn(cell, embedded, features["length"], dtype=tf.float32)
    weights, biases = tf.get_variable("weights", [size, FLAGS.units]), tf.get_variable("biases", [size])

    if mode == tf.estimator.ModeKeys.TRAIN:
        loss = tf.reduce_mean(tf.nn.sampled_softmax_loss(weights, biases, labels[:, None], state, 5, size))
        gradients, variables = zip(*tf.train.AdamOptimizer().compute_gradients(loss), strict=True)
        clipped = zip(tf.clip_by_global_norm(gradients, 5.0)[0], variables, strict=True)
        train_op = tf.train.AdamOptimizer(0.02).apply_gradients(clipped, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)
    logits = tf.matmul(state, weights, transpose_b=True) + biases
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, predictions=tf.argmax(logits, axis=1))
    accuracy = tf.metrics.accuracy(labels, tf.argmax(logits, axis=1))
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})


def main(_):
    tf.gfile.MakeDirs(FLAGS.output_dir)
    write_corpus("train.txt", 150)
    write_corpus("test.txt", 20)
    with open(path_of("train.txt")) as file:
        vocabulary = list(set(file.read().split()))

    config = tf.estimator.RunConfig(path_of("model"), save_checkpoints_steps=20)
    estimator = tf.estimator.Estimator(model_fn, config=config, params={"vocabulary_size": len(vocabulary)})
    estimator.train(lambda: input_fn("train.txt", vocabulary, True), max_steps=FLAGS.train_steps)
    evaluation = estimator.evaluate(lambda: input_fn("test.txt", vocabulary, False))
    words = [vocabulary[each] for each in estimator.predict(lambda: input_fn("test.txt", vocabulary, False))]
    with open(path_of("results.json"), "w") as file:
        json.dump({"evaluation": {name: float(value) for name, value in evaluation.items()}, "words": words}, file)


if __name__ == "__main__":
    tf.app.run()
