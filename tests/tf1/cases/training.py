import copy
import pickle
import tempfile

import numpy as np
import tensorflow as tf
from figures import given, raised
from tensorflow.contrib.training.python.training import evaluation, hparam

training = tf.contrib.training
_PICKLED_ON_1_15 = (
    b"ctensorflow.contrib.training.python.training.hparam\nHParams\n)\x81}(V_hparam_types\n}Vrate\n"
    b"(cbuiltins\nfloat\nI00\ntsV_model_structure\nNVrate\nF0.5\nub."
)


def _hparams():
    return training.HParams(rate=0.5, steps=3, name="a", on=True, sizes=[1, 2], pair=(0.5, 1.0), free=None)


def _outcome(function, *arguments):
    """Returns the name of a call's error, or else its result as text, which shows the types too."""
    results = []
    return raised(lambda: results.append(function(*arguments))) or repr(results[0])


def hparams_parse():
    texts = (
        "|rate=1|rate=-1e-3, steps = 4,|steps=1.5|steps=|name=|name=x y/z=1|name=[a]|on=false|on=True|on=0|on=2|on=no|"
        "sizes=[3, 4 5]|sizes=[]|sizes=3|sizes[0]=3|sizes=[a]|pair=[1,2]|free=1|other=1|steps=1,steps=2|steps| steps=1|"
        "steps=1,,on=1|sizes=[1]x|name=a[0]"
    )
    return {repr(text): _outcome(lambda text: _hparams().parse(text).to_json(), text) for text in texts.split("|")}


def hparams_parse_values():
    texts = "a[1]=2,a[ 3 ]=4,b.c=x|a[0]=1,a[0]=2|a=1,a[0]=2|a[0]=2,a=1|a=[1],a[0]=2|a[0]=[1]|z=1,a=2|z=[1,2]"
    types = {"a": int, "b.c": str}
    return {
        text: [_outcome(training.parse_values, text, types, ignore) for ignore in (False, True)]
        for text in texts.split("|")
    }


def hparams_conversions():
    def after_setting(name, value):
        found = getattr(_hparams().override_from_dict({name: value}), name)
        return f"{type(found).__name__} {found}"

    values = [2, 2.5, True, "x", b"y", None, [2], [2.5], [], (2,), np.int64(2), np.float32(2)]
    names = [*_hparams().values(), "other"]
    return {
        "set": {name: [_outcome(after_setting, name, value) for value in values] for name in names},
        "get": {name: [_outcome(_hparams().get, name, value) for value in values[:10]] for name in names},
    }


def hparams_editing():
    edited = _hparams()
    edited.add_hparam("table", {"a": 1})
    edited.add_hparam("free", 2)
    edited.del_hparam("name")
    edited.del_hparam("absent")
    edited.steps, edited.unlisted = "many", 1
    edited.set_hparam("table", {"b": 2})
    edited.set_from_map({"rate": 2}).parse_json('{"sizes": [7], "on": false}').set_model_structure("crosses")
    return {
        "texts": [str(edited), repr(edited), edited.to_json(1, (";", "="), True), edited.get_model_structure()],
        "has": [name in edited for name in ("table", "name", "unlisted")],
        "refused": [raised(edited.add_hparam, *pair) for pair in [("rate", 1), ("values", 1), ("empty", [])]],
        "unknown": raised(edited.parse_json, '{"other": 1}'),
        "keys": raised(lambda: edited["rate"]),
        "attributes": sorted(vars(edited)),
    }


def hparams_copies():
    original = _hparams()
    copies = [copy.copy(original), copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    return {
        "copies": [repr(each.parse("steps=9")) for each in copies],
        "original": repr(original),
        "old": repr(pickle.loads(_PICKLED_ON_1_15).parse("rate=2")),
        "same_class": hparam.HParams is training.HParams,
    }


def placement():
    def devices(strategy):
        with tf.Graph().as_default(), tf.device(tf.train.replica_device_setter(ps_tasks=3, ps_strategy=strategy)):
            return [tf.Variable(tf.zeros([size])).device for size in (9, 2, 3, 4, 5, 1)]

    return {
        "greedy": devices(training.GreedyLoadBalancingStrategy(3, training.byte_size_load_fn)),
        "random": devices(training.RandomStrategy(3, seed=4)),
        "bytes": training.byte_size_load_fn(tf.zeros([2, 3], tf.float64).op),
        "resource": _outcome(training.byte_size_load_fn, tf.get_variable("v", [5], use_resource=True).op),
        "no_output": raised(training.byte_size_load_fn, tf.no_op()),
    }


def gradient_transforms():
    dense, table = tf.get_variable("dense", [3]), tf.get_variable("table", [4, 2])
    pairs = [(given("dense", [3]), dense), (tf.IndexedSlices(given("rows", [2, 2]), tf.constant([1, 3])), table)]
    changed = {
        "clipped": training.clip_gradient_norms(pairs, 0.1),
        "clipped_later": training.clip_gradient_norms_fn(0.2)(pairs),
        "multiplied": training.multiply_gradients(pairs, {dense: 2.0, "table": 3.0}),
    }
    found = {name: [each[0][0], each[1][0].values] for name, each in changed.items()}
    return dict(found, summaries=[each.op.name for each in training.add_gradients_summaries(pairs)])


def train_and_evaluate():
    weight = tf.get_variable("weight", initializer=[1.0, 2.0])
    updates = tf.get_variable("updates", initializer=0.0, trainable=False)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updates.assign_add(1.0))
    step = training.create_train_op(
        tf.reduce_sum(weight**2),
        tf.train.GradientDescentOptimizer(0.1),
        transform_grads_fn=training.clip_gradient_norms_fn(3.0),
    )
    with tempfile.TemporaryDirectory() as folder:
        found = {"nothing_yet": training.wait_for_new_checkpoint(folder, timeout=0)}
        found["loss"] = training.train(step, folder, hooks=[tf.train.StopAtStepHook(3)], save_summaries_steps=None)
        latest = training.wait_for_new_checkpoint(folder)
        found["checkpoints"] = [each[len(folder) :] for each in evaluation.checkpoints_iterator(folder, timeout=0)]
        found["once"] = _evaluated(training.evaluate_once, latest, folder)
        found["repeatedly"] = _evaluated(training.evaluate_repeatedly, folder, folder, max_number_of_evaluations=1)
        tf.summary.FileWriterCache.clear()
        events = [each for file in tf.gfile.Glob(folder + "/eval/*") for each in tf.train.summary_iterator(file)]
    found["summaries"] = [[each.step, value.tag, value.simple_value] for each in events for value in each.summary.value]
    return found


def _evaluated(evaluate, source, folder, **options):
    with tf.Graph().as_default():
        mean, update = tf.metrics.mean(tf.get_variable("weight", [2]))
        tf.summary.scalar("mean_weight", mean)
        hooks = [training.StopAfterNEvalsHook(2), training.SummaryAtEndHook(folder + "/eval")]
        final = [mean, tf.get_variable("updates", []), training.get_or_create_eval_step()]
        return evaluate(source, eval_ops=update, final_ops=final, hooks=hooks, **options)


def _all_batches(make_batch):
    """Returns the static shapes and the batches, sorted, as the buckets' threads race each other."""
    with tf.Graph().as_default():
        lengths = tf.data.Dataset.from_tensor_slices([1, 5, 2, 3, 7, 4, 1, 6, 3, 9])
        length = tf.data.make_one_shot_iterator(lengths).get_next()
        batch = make_batch(length, tf.range(length))
        shapes = [str(each.shape) for each in tf.nest.flatten(batch)]
        found = {"shapes": [each.replace("None", "?") for each in shapes], "batches": []}
        found["summaries"] = [each.op.name for each in tf.get_collection(tf.GraphKeys.SUMMARIES)]
        with tf.train.MonitoredSession() as session:
            while not session.should_stop():
                found["batches"].append(str(tf.nest.map_structure(lambda each: each.tolist(), session.run(batch))))
    return dict(found, batches=sorted(found["batches"]))


def buckets():
    def by_length(length, words):
        tensors = {"length": length, "words": words}
        options = {"dynamic_pad": True, "allow_smaller_final_batch": True, "keep_input": length < 9}
        return training.bucket_by_sequence_length(length, tensors, 2, [3, 6], **options)

    def of_several_sizes(length, words):
        options = {"shapes": [[None]], "dynamic_pad": True, "bucket_capacities": [4, 8], "name": "sorting"}
        return training.bucket_by_sequence_length(length, [words], [2, 3], [4], **options)

    def with_sparse(length, words):
        sparse = tf.SparseTensor(tf.cast(words, tf.int64)[:, None], words, [9])
        number, (lengths, sparse) = training.bucket([length, sparse], length % 2, 3, 2)
        return number, lengths, sparse.values

    return {
        "by_length": _all_batches(by_length),
        "of_several_sizes": _all_batches(of_several_sizes),
        "with_sparse": _all_batches(with_sparse),
        "single": _all_batches(lambda length, _: training.bucket([length], length % 2, 2, 2)),
        "falling": raised(training.bucket_by_sequence_length, 1, [1], 2, [3, 2]),
        "too_few_sizes": raised(training.bucket, [1], 0, [2], 2),
    }
