import tensorflow as tf
from tensorflow import layers


def logits(images, filters, is_training):
    x = tf.expand_dims(images, -1)
    with tf.variable_scope("tower"):
        for count in filters:
            x = layers.conv2d(x, count, 3, padding="same")
            x = tf.nn.relu(tf.layers.batch_normalization(x, momentum=0.5, training=is_training))
        x = tf.reshape(x, [-1, x.shape[1].value, x.shape[2].value * filters[-1]])
        rows, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(16), x, dtype=tf.float32)
    return tf.layers.dense(tf.layers.flatten(rows), 10, name="logits")
