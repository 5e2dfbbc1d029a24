import numpy as np
import tensorflow as tf
from figures import given, raised, started_session
from tensorflow.contrib import layers, slim
from tensorflow.contrib.layers.python.layers import layers as private_layers
from tensorflow.contrib.layers.python.layers import utils
from tensorflow.contrib.layers.python.ops import sparse_ops


def _images():
    return given("images", [2, 5, 6, 4])


def _names(collection):
    return " ".join(each.op.name for each in tf.get_collection(collection))


def _after_steps(operations, steps=2):
    with started_session() as session:
        for _ in range(steps):
            session.run(operations)
        return session.run({each.op.name: each for each in tf.global_variables()})


def _sparse(values):
    return tf.SparseTensor([[0, 0], [0, 1], [0, 2], [2, 0], [3, 1]], values, [4, 3])


def convolutions():
    images, rows, volumes = _images(), given("rows", [2, 7, 3]), given("volumes", [1, 3, 4, 4, 2])
    return [
        layers.conv2d(images, 3, 3),
        layers.conv2d(images, 3, [1, 2], 2, "VALID", activation_fn=None, biases_initializer=None),
        layers.conv2d(images, 2, 3, rate=2, weights_regularizer=layers.l2_regularizer(0.1), trainable=False),
        layers.conv1d(rows, 2, 3, stride=2),
        layers.convolution(rows, 2, 2, rate=2, normalizer_fn=layers.layer_norm),
        layers.conv3d(volumes, 2, 2),
        layers.conv2d_in_plane(images, 3),
        layers.conv2d_transpose(images, 2, 3, stride=2),
        layers.conv2d_transpose(images, 2, [3, 2], stride=[1, 2], padding="VALID", scope="up"),
        layers.conv3d_transpose(volumes, 1, 2, stride=2),
        layers.separable_conv2d(images, 3, 3, depth_multiplier=2, weights_regularizer=layers.l1_regularizer(0.1)),
        layers.separable_conv2d(images, None, 3, stride=2),
        layers.separable_conv2d(images, None, 3, rate=2, normalizer_fn=layers.batch_norm),
        layers.separable_conv2d(images, 2, 3, rate=2, pointwise_initializer=tf.ones_initializer()),
        tf.losses.get_regularization_loss(),
    ]


def shapes_with_channels_first_and_unknown_sizes():
    first, unknown = tf.placeholder(tf.float32, [None, 4, 6, 8]), tf.placeholder(tf.float32, [None, None, None, 3])
    shapes = []
    for images, data_format in ((first, "NCHW"), (unknown, "NHWC")):
        functions = [layers.conv2d, layers.conv2d_transpose, layers.separable_conv2d]
        outputs = [function(images, 5, 3, stride=2, data_format=data_format) for function in functions]
        outputs += [function(images, 2, data_format=data_format) for function in (layers.max_pool2d, layers.avg_pool2d)]
        functions = [layers.batch_norm, layers.bias_add, layers.instance_norm]
        outputs += [function(images, data_format=data_format) for function in functions]
        shapes += [str(each.shape.as_list()) for each in [*outputs, layers.flatten(images)]]
    return {"shapes": shapes}


def dense_layers():
    rows = given("rows", [3, 4])
    return [
        layers.fully_connected(rows, 3),
        layers.fully_connected(given("sequences", [2, 3, 4]), 2, None, biases_regularizer=layers.l2_regularizer(0.5)),
        layers.fully_connected(rows, 3, normalizer_fn=layers.batch_norm, normalizer_params={"scale": True}),
        [function(rows, 2) for function in (layers.linear, layers.relu, layers.relu6, layers.elu)],
        [function(rows, 2) for function in (layers.legacy_fully_connected, layers.legacy_linear, layers.legacy_relu)],
        layers.bias_add(rows, tf.tanh),
        raised(layers.fully_connected, rows, 2.0),
    ]


def layers_without_variables():
    images, volumes = _images(), given("volumes", [1, 3, 4, 4, 2])
    sequence = layers.images_to_sequence(images)
    return [
        [layers.max_pool2d(images, 2), layers.avg_pool2d(images, [3, 2], 1, "SAME")],
        [layers.max_pool3d(volumes, 2), layers.avg_pool3d(volumes, 2, padding="SAME")],
        slim.pool(images, 2, "MAX", dilation_rate=2),
        [layers.flatten(images), layers.flatten(given("vector", [3])), private_layers._inner_flatten(images, 3)],
        [layers.softmax(images), layers.maxout(images, 2), layers.unit_norm(images, 1)],
        [sequence, layers.sequence_to_images(sequence, 5)],
        layers.scale_gradient(given("scaled", [3]), 0.25, name="scaled"),
        private_layers.poincare_normalize(images, 3),
        layers.one_hot_encoding([0, 2], 3),
        layers.dense_to_sparse([[1, 2, 0], [3, 0, 0]]),
        slim.bucketize(given("values", [4]), [0.0, 0.5]),
        sparse_ops.dense_to_sparse_tensor([["a", ""], ["", "b"]]),
        sparse_ops.indicators_to_sparse_ids([[0, 1, 1], [1, 0, 0]]),
        sparse_ops.sparse_row_envelope(_sparse([1, 2, 3, 4, 5])),
    ]


def dropout():
    ones, found = tf.ones([200, 100]), {}
    for name, is_training in {"on": True, "off": False, "fed": tf.placeholder_with_default(True, [])}.items():
        for keep_prob in (0.8, 1.0, tf.placeholder_with_default(0.5, [])):
            dropped = layers.dropout(ones, keep_prob, is_training=is_training)
            found[f"{name} {len(found)}"] = [tf.reduce_max(dropped), tf.abs(tf.reduce_mean(dropped) - 1) < 0.05]
    rows = layers.dropout(ones, noise_shape=[200, 1], seed=1)
    return dict(found, whole_rows=tf.reduce_all(tf.equal(rows, rows[:, :1])))


def _batch_norms(**named):
    outputs = []
    for shape in ([6, 3], [2, 4, 3], [2, 3, 2, 3], [2, 2, 2, 2, 3]):
        inputs = given(f"rank {len(shape)}", shape, 0, 2)
        outputs += [layers.batch_norm(inputs, 0.5, scale=True, fused=fused, **named) for fused in (None, False)]
    moved = _after_steps(outputs + tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    return {"outputs": outputs, "moved": np.concatenate([np.ravel(moved[name]) for name in sorted(moved)])}


def batch_norm_in_training():
    return _batch_norms()


def batch_norm_in_inference():
    return _batch_norms(is_training=False, center=False)


def batch_norm_told_by_a_tensor():
    with tf.variable_scope("", use_resource=True):
        return _batch_norms(is_training=tf.placeholder_with_default(True, []))


def batch_norm_that_updates_in_place():
    return _batch_norms(is_training=tf.placeholder_with_default(True, []), updates_collections=None)


def other_precisions():
    found = []
    for dtype, fused in ((tf.float16, True), (tf.float16, False), (tf.float64, False)):
        with tf.Graph().as_default():
            hidden = layers.conv2d(tf.zeros([1, 2, 2, 1], dtype), 2, 1)
            hidden = layers.layer_norm(layers.batch_norm(hidden, fused=fused))
            found.append([each.dtype.base_dtype.name for each in (hidden, *tf.global_variables())])
    return found


def batch_norm_options():
    images = _images()
    clipping = {"rmax": 1.5, "rmin": 0.7, "dmax": 0.1}
    outputs = [
        layers.batch_norm(images, decay=0.5, trainable=False),
        layers.batch_norm(images, epsilon=1e-7, updates_collections=None),
        layers.batch_norm(images),
        layers.batch_norm(images, epsilon=1e-7, activation_fn=tf.nn.relu, decay=tf.constant(0.5)),
        layers.batch_norm(images, 0.5, zero_debias_moving_mean=True),
        layers.batch_norm(images, 0.5, batch_weights=[1.0, 3.0]),
        layers.batch_norm(images, 0.5, data_format="NCHW", fused=False),
        layers.batch_norm(images, 0.5, is_training=tf.placeholder_with_default(False, [])),
        layers.batch_norm(images, 0.5, renorm=True, renorm_clipping=clipping, renorm_decay=0.8),
        layers.batch_norm(images, adjustment=lambda shape: (tf.fill(shape[-1:], 2.0), tf.ones(shape[-1:]))),
        layers.batch_norm(
            images,
            scale=True,
            param_initializers={"gamma": tf.zeros_initializer()},
            param_regularizers={"beta": layers.l2_regularizer(0.5)},
            updates_collections="later",
        ),
    ]
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) + tf.get_collection("later")
    return {"outputs": outputs, "moved": _after_steps(updates)}


def other_normalizations():
    images = _images()
    return [
        layers.layer_norm(images),
        layers.layer_norm(images, begin_norm_axis=-1, begin_params_axis=-1, scope="bert"),
        layers.layer_norm(images, center=False, begin_params_axis=2, activation_fn=tf.tanh),
        layers.instance_norm(images),
        layers.instance_norm(images, scale=False, data_format="NCHW", epsilon=0.1),
        layers.group_norm(images, 2),
        layers.group_norm(images, 5, channels_axis=1, reduction_axes=(2, 3), mean_close_to_zero=True),
        layers.spatial_softmax(images, 0.5),
        [layers.gdn(images), layers.GDN(inverse=True, name="inverse")(images)],
    ]


def scopes_and_collections():
    images = _images()

    def network(reuse):
        with tf.variable_scope("network", reuse=reuse), slim.arg_scope(
            [layers.conv2d, layers.fully_connected],
            normalizer_fn=layers.batch_norm,
            weights_regularizer=layers.l2_regularizer(0.1),
            variables_collections={"weights": ["kernels"]},
        ), slim.arg_scope([layers.conv2d, layers.max_pool2d, layers.flatten], outputs_collections="ends"):
            hidden = layers.repeat(images, 2, layers.conv2d, 2, 1)
            hidden = layers.repeat(hidden, 2, layers.conv2d, 2, 1, scope="named", normalizer_fn=None)
            with tf.name_scope("only_for_ops"), tf.variable_scope(None, "block"):
                hidden = layers.max_pool2d(layers.stack(hidden, layers.conv2d, [(2, 1), (3, 1)]), 2)
            hidden = layers.flatten(layers.dropout(hidden, is_training=False))
            return layers.stack(hidden, layers.fully_connected, [3, 2], scope="head", normalizer_fn=None)

    outputs = [network(False), network(True), network(tf.AUTO_REUSE)]
    outputs += [layers.linear(images, 1, scope="shared", reuse=reuse) for reuse in (None, True)]
    with tf.variable_scope("parts", partitioner=tf.fixed_size_partitioner(2)):
        outputs.append(layers.linear(images, 2, variables_collections=["kernels"]))
    with tf.variable_scope("renamed", custom_getter=private_layers._build_variable_getter({"kernel": "weights"})):
        tf.get_variable("kernel", [1])
    return {
        "outputs": outputs,
        "penalty": tf.losses.get_regularization_loss(),
        "ends": " ".join(utils.convert_collection_to_dict("ends")),
        "names of the tensors": _names("ends"),
        "kernels": _names("kernels"),
        "order": _names(tf.GraphKeys.GLOBAL_VARIABLES),
        "twice": raised(layers.linear, images, 1, scope="shared"),
    }


def initializers_and_regularizers():
    initializers = [layers.xavier_initializer(), layers.xavier_initializer_conv2d(uniform=False)]
    initializers += [layers.variance_scaling_initializer(), layers.variance_scaling_initializer(1.0, "FAN_OUT", True)]
    weights = [tf.get_variable(f"w{place}", [2, 3, 4], initializer=each) for place, each in enumerate(initializers)]
    both = layers.sum_regularizer([layers.l1_regularizer(0.1), None, layers.l2_regularizer(tf.constant(0.2))])
    return [
        layers.l1_l2_regularizer(0.3, 0.4)(weights[0]),
        layers.apply_regularization(both, weights),
        layers.l2_regularizer(0.0)(weights[0]),
        raised(layers.l2_regularizer, 1),
    ]


def embeddings():
    ids, sparse = tf.constant([[1, 0, 4], [2, 2, 0], [0, 0, 0]]), _sparse(tf.constant([1, -1, 3, 4, 2], tf.int64))
    table = tf.get_variable("table", [5, 2], partitioner=tf.fixed_size_partitioner(2))
    weights, unique = _sparse([1.0, 2.0, 0.5, -1.0, 3.0]), layers.embedding_lookup_unique(table, ids)
    return [
        layers.embed_sequence(ids, 5, 2),
        layers.embed_sequence(ids, 5, 2, True, tf.ones_initializer(), layers.l2_regularizer(0.1), False, "words"),
        layers.embed_sequence(ids, scope="words", reuse=True),
        raised(layers.embed_sequence, ids, 5),
        [layers.bow_encoder(ids, 5, 2), layers.bow_encoder(sparse, 5, 2), layers.bow_encoder(ids, 5, 2, False)],
        [unique, str(unique.shape)],
        layers.safe_embedding_lookup_sparse(table, sparse),
        layers.safe_embedding_lookup_sparse(table, sparse, weights, "sum", default_id=2, max_norm=0.5),
        layers.safe_embedding_lookup_sparse(table, sparse, weights, "sqrtn", partition_strategy="mod"),
    ]


def _optimized(*arguments, **named):
    hidden = layers.batch_norm(layers.embed_sequence([[0, 2], [1, 2]], 3, 2), decay=0.5)
    loss = tf.reduce_sum(tf.square(hidden - given("targets", [2, 2, 2], 0, 3)))
    step = layers.optimize_loss(loss, tf.train.get_or_create_global_step(), *arguments, **named)
    return {"values": _after_steps(step), "summaries": _names(tf.GraphKeys.SUMMARIES)}


def optimize_loss_by_name():
    found = {}
    for name in layers.OPTIMIZER_CLS_NAMES:
        with tf.Graph().as_default():
            found[name] = _optimized(0.1, name)
    return found


def optimize_loss_with_options():
    return _optimized(
        tf.constant(0.1),
        lambda rate: tf.train.MomentumOptimizer(rate, 0.5),
        gradient_multipliers={"EmbedSequence/embeddings:0": 2.0, "BatchNorm/beta:0": 0.5},
        clip_gradients=1.0,
        learning_rate_decay_fn=lambda rate, step: tf.train.exponential_decay(rate, step, 1, 0.5),
        summaries=layers.OPTIMIZER_SUMMARIES,
        name="training",
    )


def optimize_loss_with_adaptive_clipping():
    return _optimized(
        None,
        tf.train.GradientDescentOptimizer(0.1),
        gradient_noise_scale=0.0,
        clip_gradients=slim.adaptive_clipping_fn(static_max_norm=2.0, report_summary=True),
        update_ops=[],
        increment_global_step=False,
        colocate_gradients_with_ops=True,
    )


def recomputed_gradients():
    def block(inputs):
        return layers.fully_connected(inputs, 2, tf.tanh)

    left, right = given("left", [3, 2]), given("right", [3, 2])
    with tf.variable_scope("model", use_resource=True):
        with tf.variable_scope("recomputed"):
            recomputed = layers.recompute_grad(lambda rows: layers.linear(tf.tanh(rows), 2, scope="dense"))(left)
        reversible = layers.RevBlock(block, block, name="block")
        return [recomputed, layers.rev_block(left, right, block, block, num_layers=2), reversible.forward(left, right)]


def summaries():
    hidden = layers.legacy_relu(given("rows", [3, 4]), 2)
    layers.summarize_activation(tf.nn.relu6(hidden, name="Relu6"))
    layers.summarize_activations()
    layers.summarize_tensor(tf.constant(1.0), "one")
    layers.summarize_tensors([tf.constant([1.0], name="vector")])
    layers.summarize_collection(tf.GraphKeys.BIASES, "nothing")
    slim.summarize_variables(), slim.summarize_weights(), slim.summarize_biases()
    return {"names": _names(tf.GraphKeys.SUMMARIES)}


def functions_for_writing_layers():
    tensor, shape = tf.constant(1.0, name="one"), tf.TensorShape([2, 3, 4])
    utils.append_tensor_alias(utils.collect_named_outputs("ends", "first/", tensor), "second")
    return [
        [utils.get_tensor_aliases(tensor), utils.gather_tensors_aliases([tensor]), utils.NamedOutputs("one", tensor)],
        [utils.constant_value(tensor), utils.static_cond(False, list, str)],
        utils.smart_cond(tf.placeholder_with_default(False, []), lambda: tensor, lambda: -tensor),
        [utils.two_element_tuple(3), utils.n_positive_integers(3, 2)],
        [utils.last_dimension(shape), utils.channel_dimension(shape, "channels_first")],
        utils.get_variable_collections({"weights": ["kernels"]}, "weights"),
    ]
