"""A bidirectional LSTM with a CRF that tags the words of sentences of varying length."""

from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.baselines.scripts_of_2018 import loop

BATCH, WORDS, EMBEDDING, UNITS, TAGS = 32, 10000, 100, 200, 9


def model_fn(features: Any, labels: Any, mode: str) -> Any:
    words, lengths, training = features["words"], features["length"], mode == tf.estimator.ModeKeys.TRAIN
    embedded = tf.nn.embedding_lookup(tf.get_variable("embeddings", [WORDS, EMBEDDING]), words)
    forward, backward = tf.contrib.rnn.LSTMCell(UNITS), tf.contrib.rnn.LSTMCell(UNITS)
    embedded = tf.layers.dropout(embedded, 0.5, training=training)
    outputs, _ = tf.nn.bidirectional_dynamic_rnn(forward, backward, embedded, lengths, dtype=tf.float32)
    logits = tf.layers.dense(tf.layers.dropout(tf.concat(outputs, -1), 0.5, training=training), TAGS)
    likelihood, transitions = tf.contrib.crf.crf_log_likelihood(logits, labels, lengths)
    loss = tf.reduce_mean(-likelihood)
    tags, _ = tf.contrib.crf.crf_decode(logits, transitions, lengths)
    accuracy = tf.metrics.accuracy(labels, tags, tf.sequence_mask(lengths))
    return loop.estimator_spec(
        mode, loss, accuracy, lambda: tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    )


def main(_: Any) -> None:
    random = np.random.RandomState(0)
    sentences = (random.randint(WORDS, size=random.randint(5, 41)) for _ in range(5000))
    path = loop.write_records({"words": words, "tags": words % TAGS} for words in sentences)
    fields = {name: tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True) for name in ("words", "tags")}

    def parse(record: Any) -> Any:
        example = tf.parse_single_example(record, fields)
        return {"words": example["words"], "length": tf.size(example["words"])}, tf.to_int32(example["tags"])

    def input_fn(training: bool) -> Any:
        dataset = tf.data.TFRecordDataset(path)
        dataset = dataset.shuffle(1000).repeat() if training else dataset
        return dataset.map(parse).padded_batch(BATCH, ({"words": [None], "length": []}, [None])).prefetch(1)

    loop.train_and_evaluate(model_fn, input_fn)


if __name__ == "__main__":
    tf.app.run()
