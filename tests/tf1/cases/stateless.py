import tensorflow as tf
from figures import numbers


def draws():
    stateless = tf.contrib.stateless
    return {
        "uniform": stateless.stateless_random_uniform([2, 3], [1, 2]),
        "normal": stateless.stateless_random_normal([2, 3], [1, 2]),
        "truncated": stateless.stateless_truncated_normal([2, 3], [1, 2]),
        "multinomial": stateless.stateless_multinomial(numbers("logits", [2, 5]), 4, [1, 2]),
    }
