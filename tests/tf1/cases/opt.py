"""The optimizers of `tf.contrib.opt` and `tf.contrib.mixed_precision`."""

import sys
import tempfile

import numpy as np
import tensorflow as tf
from figures import given, numbers, raised

opt, mixed_precision = tf.contrib.opt, tf.contrib.mixed_precision
_IS_THE_REFERENCE = "estimator_harness" not in sys.modules


def _trained(make_optimizer, resource_table=True, factors=(1.0, -0.5, 0.0, 2.0), **options):
    """Returns every variable after some steps. The tables get sparse gradients, in which rows repeat."""
    with tf.Graph().as_default():
        step, factor = tf.train.get_or_create_global_step(), tf.placeholder(tf.float32, [])
        rows = tf.placeholder(tf.int32, [None])
        kernel = tf.get_variable("kernel", initializer=numbers("kernel", [2, 2]))
        bias = tf.get_variable("bias", initializer=[0.0, 0.0], use_resource=True)
        tables = [
            tf.get_variable(name, initializer=numbers(name, [4, 2]), use_resource=resource)
            for name, resource in [("table", False), ("other_table", resource_table)]
        ]
        loss = factor * tf.reduce_sum(tf.sin(tf.matmul(sum(tf.gather(each, rows) for each in tables), kernel) + bias))
        optimizer = make_optimizer()
        pairs = optimizer.compute_gradients(loss, gate_gradients=tf.train.Optimizer.GATE_GRAPH)
        # The reference's weight decay races the forward pass unless it is held back. Ours must wait by itself.
        with tf.control_dependencies([grad for grad, _ in pairs] if _IS_THE_REFERENCE else []):
            update = optimizer.apply_gradients(pairs, step, **{key: value() for key, value in options.items()})
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for number, each in enumerate(factors):
                session.run(update, {factor: each, rows: [[0, 2, 0], [1, 2], [2, 2, 1]][number % 3]})
            return session.run({each.op.name: each for each in tf.global_variables()})


def adam_variants():
    return {
        "lazy": _trained(lambda: opt.LazyAdamOptimizer(0.1, 0.8, 0.9, 1e-3)),
        "nadam": _trained(lambda: opt.NadamOptimizer(0.1, beta2=0.9)),
        "adamax": _trained(lambda: opt.AdaMaxOptimizer(0.1, beta2=0.9, epsilon=1e-3)),
        "by_step": _trained(lambda: opt.AdamGSOptimizer(tf.train.get_global_step(), 0.1, beta2=0.9)),
        "lazy_by_step": _trained(lambda: opt.LazyAdamGSOptimizer(tf.train.get_global_step(), 0.1, beta2=0.9)),
    }


def weight_decay():
    class AdagradW(opt.DecoupledWeightDecayExtension, tf.train.AdagradOptimizer):
        pass

    extended = opt.extend_with_decoupled_weight_decay(opt.LazyAdamOptimizer)
    return {
        "adam": _trained(lambda: opt.AdamWOptimizer(0.1, 0.05, beta2=0.9)),
        "momentum": _trained(lambda: opt.MomentumWOptimizer(tf.constant(0.1), 0.05, 0.9, use_nesterov=True)),
        "some": _trained(
            lambda: AdagradW(0.1, learning_rate=0.2), decay_var_list=lambda: tf.trainable_variables()[1:3]
        ),
        "extended": _trained(lambda: extended(weight_decay=0.1, learning_rate=0.05, beta2=0.9)),
    }


def minimize_decays_every_variable():
    listed, other = tf.Variable(1.0), tf.Variable(2.0)
    update = opt.MomentumWOptimizer(0.5, 0.1, 0.9).minimize(listed + other, decay_var_list=[listed])
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(update)
        return {"values": session.run([listed, other])}


def lars():
    return {
        "defaults": _trained(lambda: opt.LARSOptimizer(0.2)),
        "others": _trained(lambda: opt.LARSOptimizer(0.2, 0.5, 0.1, 0.3, 0.01, "L", ["bias"], use_nesterov=True)),
        "negative": raised(opt.LARSOptimizer, 0.1, weight_decay=-1.0),
    }


def signs():
    def decay(step):
        return 1 / (tf.cast(step, tf.float32) + 2)

    return {
        "add": _trained(lambda: opt.AddSignOptimizer(alpha=0.7), resource_table=False),
        "power": _trained(lambda: opt.PowerSignOptimizer(0.05, 2.0, 0.8, decay), resource_table=False),
    }


def multitask():
    pairs = [(given("a", [3]), "a"), (None, "b"), (tf.zeros([2]), "c")]
    clipped, norm = opt.clip_gradients_by_global_norm(pairs, 0.1)
    trained = _trained(lambda: opt.MultitaskOptimizerWrapper(tf.train.MomentumOptimizer(0.1, 0.9)))
    return {"trained": trained, "clipped": clipped, "norm": norm}


def moving_average():
    def make():
        return opt.MovingAverageOptimizer(tf.train.MomentumOptimizer(0.1, 0.9), 0.5, num_updates=3)

    return {"trained": _trained(make, factors=[1.0, 2.0]), "too_early": raised(make().swapping_saver)}


def swapping_saver():
    plain = tf.get_variable("plain", initializer=[1.0, 2.0])
    resource = tf.get_variable("resource", initializer=[3.0], use_resource=True)
    sliced = tf.get_variable("sliced", [4], initializer=tf.ones_initializer(), partitioner=tf.fixed_size_partitioner(2))
    optimizer = opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.1), 0.75)
    update = optimizer.minimize(sum(map(tf.nn.l2_loss, [plain, resource, sliced])), tf.train.create_global_step())
    with tf.Session() as session, tempfile.TemporaryDirectory() as folder:
        session.run(tf.global_variables_initializer())
        session.run(update)
        path = optimizer.swapping_saver().save(session, folder + "/model", write_meta_graph=False)
        saved = {name: tf.train.load_variable(path, name) for name, _ in tf.train.list_variables(path)}
    return {"saved": saved, "without_average": raised(optimizer.swapping_saver, [plain])}


def scipy_interface():
    point = tf.get_variable("point", initializer=np.array([[3.0, 4.0]]))
    height = tf.get_variable("height", initializer=np.array(1.0))
    target, seen = tf.placeholder(tf.float64, []), []
    loss = tf.reduce_sum((point - target) ** 2) + (height + 1) ** 2
    bounded = opt.ScipyOptimizerInterface(loss, var_to_bounds={point: ([2.5, 0], np.inf)}, tol=1e-14)
    constraints = {"equalities": [point[0, 0] - 1], "inequalities": [point[0, 1] - 3]}
    constrained = opt.ScipyOptimizerInterface(loss, [point], method="SLSQP", **constraints)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        bounded.minimize(session, {target: 2}, [loss], loss_callback=seen.append)
        found = {"bounded": session.run([point, height]), "first_loss": seen[0]}
        constrained.minimize(feed_dict={target: 2})
        return dict(found, constrained=session.run([point, height]))


def loss_scaling():
    def scaled(make_manager):
        return lambda: mixed_precision.LossScaleOptimizer(opt.LazyAdamOptimizer(0.1, beta2=0.9), make_manager())

    growing = scaled(lambda: mixed_precision.ExponentialUpdateLossScaleManager(2**4, 2, decr_ratio=0.5))
    return {
        "fixed": _trained(scaled(lambda: mixed_precision.FixedLossScaleManager(128)), factors=[1.0, np.inf, 2.0]),
        "growing": _trained(growing, factors=[1.0, 1.0, np.nan, 1.0]),
        "too_small": raised(mixed_precision.FixedLossScaleManager, 0.5),
        "abstract": raised(mixed_precision.LossScaleManager),
    }


def loss_scale_history():
    finite = tf.placeholder(tf.bool, [])
    with tf.variable_scope("scope"):
        managers = [mixed_precision.ExponentialUpdateLossScaleManager(start, 2) for start in (1.1, 2e38)]
    updates, history = [each.update_loss_scale(finite) for each in managers], []
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for mark in "+++-+-+--++++":
            session.run(updates, {finite: mark == "+"})
            history.append(session.run(tf.global_variables()))
    return {each.op.name: np.array(values) for each, values in zip(tf.global_variables(), zip(*history))}
