import tensorflow as tf
from figures import given, raised

nn = tf.contrib.nn


def activations():
    x = given("x", [3, 4], -3, 3)
    return {
        "dropped": nn.alpha_dropout(x, 0.7, seed=1),
        "dropped_rows": nn.alpha_dropout(x, tf.constant(0.5), [3, 1], seed=2),
        "kept": nn.alpha_dropout(x, 1.0) is x,
        "never_kept": raised(nn.alpha_dropout, x, 0),
        "softplus": nn.scaled_softplus(x, given("alpha", [4], 0.5, 2)),
        "clipped": nn.scaled_softplus(x, 0.5, clip=1.0),
        "second_largest": nn.nth_element(x, 1, reverse=True),
        "widened": nn.conv1d_transpose(x[None], given("filters", [3, 2, 4]), [1, 6, 2], 2),
    }
