import tempfile

import numpy as np
import tensorflow as tf
from figures import given, raised, started_session
from tensorflow.contrib import framework, slim
from tensorflow.contrib.framework import nest
from tensorflow.contrib.framework.python.ops import audio_ops


def _names(variables):
    return " ".join(each.op.name for each in variables)


def argument_scopes():
    @framework.add_arg_scope
    def pair(first=0, second=0):
        return [first, second]

    with framework.arg_scope([pair], first=1), slim.arg_scope([pair], second=2) as kept:
        inside = [pair(), pair(first=3), framework.current_arg_scope()[slim.arg_scope_func_key(pair)]]
    with framework.arg_scope(kept):
        again = pair()
    described = [framework.has_arg_scope(pair), framework.has_arg_scope(len), framework.arg_scoped_arguments(pair)]
    return [inside, pair(), again, described, raised(framework.arg_scope([len]).__enter__)]


def variables():
    with tf.variable_scope("outer") as scope, framework.arg_scope([framework.model_variable], device="/cpu:0"):
        weights = framework.model_variable("weights", [2, 3], regularizer=tf.nn.l2_loss)
        framework.add_model_variable(framework.variable("biases", [3], initializer=tf.zeros_initializer()))
        framework.local_variable(1, name="local"), framework.global_variable(2.0, name="global")
    framework.variable("weights", [1], trainable=False, use_resource=True)
    step = framework.create_global_step()
    framework.assert_global_step(step)
    steps = [framework.get_global_step(), framework.get_or_create_global_step(), framework.assert_or_get_global_step()]
    chooser = framework.VariableDeviceChooser(num_tasks=2)
    groups = [
        *(framework.get_variables(), framework.get_variables(scope, "biases"), framework.get_model_variables()),
        *(framework.get_local_variables(), framework.get_trainable_variables("outer"), steps),
        *(framework.get_variables_by_name("weights"), framework.get_variables_by_suffix("ses")),
        framework.get_variables_to_restore(["outer", "global"], ["outer/biases"]),
        framework.filter_variables(tf.global_variables(), ["s$"], ["^outer"], reg_search=True),
        [framework.get_unique_variable("outer/weights")],
    ]
    devices = [weights.device, chooser(weights.op), chooser(weights.op)]
    return [list(map(_names, groups)), framework.get_variable_full_name(weights), devices]


def checkpoints():
    def variables_in(scope):
        with tf.variable_scope(scope):
            return [tf.get_variable(name, [2], initializer=tf.zeros_initializer()) for name in "ab"]

    with tempfile.TemporaryDirectory() as folder:
        old, empty = variables_in("old"), raised(framework.list_variables, folder)
        with started_session() as session:
            path = tf.train.Saver().save(session, f"{folder}/model")
        found = [framework.list_variables(folder), framework.load_variable(checkpoint_dir=folder, name="old/a:0")]
        found += [framework.load_checkpoint(filepattern=path).has_tensor("old/b"), empty]
        with tf.Graph().as_default(), tf.Session() as session:
            old, scoped, single, fed = map(variables_in, ("old", "scoped", "single", "fed"))
            framework.init_from_checkpoint(folder, {"old/": "scoped/", "old/a": single[1]})
            session.run(tf.global_variables_initializer())
            framework.assign_from_checkpoint_fn(path, [old[0], fed[0]], ignore_missing_vars=True)(session)
            session.run(*framework.assign_from_checkpoint(path, {"old/b": single[0]}))
            session.run(*framework.assign_from_values({"fed/a": np.ones(2)}))
            framework.assign_from_values_fn({"fed/b": np.full(2, 3.0)})(session)
            return [found, session.run([old, scoped, single, fed])]


def shapes():
    rows = given("rows", [2, 3])
    unknown = tf.placeholder_with_default(rows, [None, None])
    shaped = [
        framework.with_shape([2, 3], rows),
        framework.with_shape(np.array([2, 3], "int32"), unknown),
        framework.with_shape(tf.TensorShape([None, 3]), unknown),
        framework.with_shape([], rows[0, :1]),
        framework.with_shape(tf.constant([2, -1]), rows),
        framework.with_same_shape(rows, unknown),
        framework.with_same_shape(unknown, rows),
        *framework.remove_squeezable_dimensions(rows[:, :1], rows[:, 1]),
    ]
    with tf.Session() as session:
        late = [raised(session.run, framework.with_shape(shape, unknown)) for shape in ([3, 2], tf.constant([3, 2]))]
    early = [raised(framework.with_shape, [3, 2], rows), raised(framework.assert_scalar_int, 1.0)]
    return [shaped, [str(each.shape.as_list()) for each in shaped], early, late, framework.assert_scalar_int(1)]


def tensors_and_graphs():
    rows, graph = given("rows", [2, 3]), tf.get_default_graph()
    with tf.name_scope("outer"), tf.name_scope("inner"):
        tf.placeholder(tf.float32, name="unused")
        scope = framework.get_name_scope()
    nested = framework.py_func(
        lambda pair, scale: {"sum": (pair[0] + pair[1]) * scale, "count": [np.int64(2)]},
        [(rows, rows)],
        {"scale": tf.constant(2.0)},
        {"sum": tf.float32, "count": [tf.int64]},
        lambda pair, scale: {"sum": pair[0].shape, "count": [[]]},
    )
    return [
        [scope, _names(framework.get_placeholders(graph)), framework.get_graph_from_inputs([rows]) is graph],
        [framework.reduce_sum_n([rows, rows[0]]), framework.sort(rows), framework.argsort(rows, 0, "DESCENDING")],
        [framework.is_tensor(rows), framework.is_tensor(1), framework.smart_cond(False, list, lambda: rows)],
        [nested, nested["sum"].shape.as_list(), framework.deprecated(None, "Use another.")(lambda: 1)()],
        audio_ops.decode_wav(audio_ops.encode_wav(rows, 8000)).sample_rate,
    ]


def structures():
    structure = {"b": (1, 2), "a": [3]}
    return [
        [nest.is_sequence(structure), nest.is_sequence("text"), nest.is_sequence_or_composite([])],
        [nest.flatten(structure), nest.pack_sequence_as(structure, [4, 5, 6]), nest.map_structure(str, structure)],
        [nest.flatten_with_joined_string_paths(structure), nest.flatten_up_to({"a": 0, "b": 0}, structure)],
    ]
