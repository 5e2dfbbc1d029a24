import pickle

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from figures import given, numbers, started_session
from tensorflow.keras.utils import multi_gpu_model
from tensorflow.keras.wrappers.scikit_learn import KerasClassifier
from tensorflow.python.keras import backend, layers


def _after(updates):
    with started_session() as session:
        session.run(updates)
        return session.run({each.op.name: each for each in tf.global_variables() if "moving" in each.name})


def batch_norm_of_volumes():
    volumes = given("volumes", [2, 2, 2, 2, 3])
    of_keras = [module.BatchNormalization(momentum=0.5) for module in (tf.keras.layers, v1.keras.layers, layers)]
    outputs = [
        tf.layers.batch_normalization(volumes, -1, 0.5, training=True),
        v1.layers.batch_normalization(volumes, momentum=0.5, training=True, name="named"),
        tf.layers.batch_normalization(volumes, name="named", reuse=True),
        tf.layers.BatchNormalization(momentum=0.5, fused=True)(volumes, training=True),
        *(layer(volumes, training=True) for layer in of_keras),
    ]
    updates = tf.get_collection("update_ops") + [layer.updates for layer in of_keras]
    return {"outputs": outputs, "moved": _after(updates)}


def batch_norm_with_a_small_epsilon():
    images = given("images", [2, 2, 2, 3]) / 100
    return {
        "function": tf.nn.fused_batch_norm(images, [1.0, 2.0, 3.0], [0.0] * 3, epsilon=1e-7)[0],
        "layers": tf.layers.batch_normalization(images, epsilon=1e-7, training=True),
        "keras": tf.keras.layers.BatchNormalization(epsilon=1e-7)(images, training=True),
    }


def batch_norm_knows_no_mask():
    class AcrossReplicas(tf.layers.BatchNormalization):
        def _moments(self, inputs, reduction_axes, keep_dims):
            mean, variance = super()._moments(inputs, reduction_axes, keep_dims=keep_dims)
            return mean / 2, variance

    padded = given("steps", [2, 3, 2]) * [[1.0], [1.0], [0.0]]
    loaded = layers.deserialize(layers.serialize(layers.BatchNormalization()))
    return {
        "masked": layers.BatchNormalization()(layers.Masking()(padded), training=True),
        "subclass": AcrossReplicas()(padded, training=True),
        "kinds": [isinstance(loaded, kind) for kind in (layers.BatchNormalization, AcrossReplicas, layers.Lambda)],
    }


def names_of_keras_variables():
    class VGG16Cell(layers.Layer):
        state_size = 2

        def build(self, input_shape):
            self.dense, self.built = layers.Dense(2), True

        def call(self, inputs, states):
            outputs = self.dense(inputs) + states[0]
            return outputs, [outputs]

    class GPT2(tf.layers.Layer):
        def call(self, inputs):
            return tf.layers.dense(inputs, 1)

    steps, plain = given("steps", [1, 2, 2]), {"recurrent_initializer": "glorot_uniform"}
    return {
        "lstm": layers.Bidirectional(layers.LSTM(1, unroll=True, **plain))(steps),
        "stack": layers.RNN([layers.GRUCell(1, **plain), VGG16Cell()], unroll=True)(steps),
        "own cell": layers.RNN(VGG16Cell(), unroll=True)(steps),
        "digits": [GPT2()(steps), VGG16Cell().name, layers.ConvLSTM2D(1, 1).name],
    }


def methods_of_keras():
    class Counting(layers.Layer):
        def call(self, inputs):
            self.add_update(tf.identity(inputs), inputs)
            return inputs

    rows, counting = given("rows", [3, 2]), Counting()
    scaling = layers.Lambda(lambda x: x * tf.get_variable("scale", [2]))
    shifting = layers.Lambda(lambda x: x + tf.Variable(2.0, name="shift"))
    with tf.Graph().as_default():
        models = [tf.keras.Sequential([layers.Activation("sigmoid", input_shape=[width])]) for width in (1, 3)]
        arrays = [numbers("rows", [4, width]) for width in (1, 3)]
        predicted = [[model.predict_classes(x), model.predict_proba(x)] for model, x in zip(models, arrays)]
    return {
        "applied": counting.apply(rows),
        "updates": len(counting.get_updates_for(rows)),
        "lambda": [shifting(shifting(scaling(rows))), len(scaling.trainable_weights)],
        "predicted": predicted,
        "pickled": pickle.loads(pickle.dumps(layers.Dense)) is layers.Dense,
        "importable": [multi_gpu_model.__name__, KerasClassifier.__name__],
    }


def arithmetic_of_keras():
    x, y = given("x", [1, 2, 2, 2]), given("y", [1, 2, 2, 2], -3, 3)
    losses = tf.keras.losses
    return {
        "dots": [backend.batch_dot(x, y, axes) for axes in (None, 3, [2, 2])],
        "dot of matrices": tf.keras.backend.batch_dot(x[0], y[0], [2, 2]),
        "huber": [losses.Huber(reduction="none")(x, y), losses.Huber(0.5)(x[0, 0], y[0, 0], [[1.0], [2.0]])],
        "cosine": [losses.cosine_similarity(x, y), losses.CosineSimilarity()(x, y)],
    }


def numpy_in_graphs():
    rows = given("rows", [3, 2])
    return {
        "product": np.prod([tf.shape(rows)[0], 2]),
        "sum": np.sum([rows, rows], axis=0),
        "plain": [np.prod([2, 3]), np.sum([[1, 2]], 1)],
        "_narrow": tf.py_func(lambda x: x / np.sqrt(2), [rows], tf.float32),
        "_wide": v1.py_func(lambda x: (x.max() * 2.5, b"text"), [rows], [tf.float64, tf.string]),
    }


def modules_list_their_names():
    return {"listed": ["relu" in vars(tf.nn), "dense" in vars(tf.layers), "Dense" in vars(tf.keras.layers)]}


def whole_floats_in_shapes():
    variable = tf.get_variable("halved", [4 / 2, np.ceil(2.5)])
    return {"variable": variable * 1, "equal": variable.shape[0] == 2.0}


def booleans_in_messages():
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.auto_mixed_precision = True
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.global_jit_level = True
    lists = [tf.train.Int64List(value=value) for value in ([True, 2], np.array([True, False]), None)]
    return {"config": sorted(str(config).split()), "lists": [str(each) for each in lists]}


def old_options_and_assertions():
    options = tf.data.Options()
    before, options.experimental_distribute.auto_shard = options.experimental_distribute.auto_shard, False
    tf.test.TestCase().assertEquals(1, 1)
    dataset = tf.data.Dataset.range(1).with_options(options)
    return {"auto_shard": [before, dataset.options().experimental_distribute.auto_shard]}
