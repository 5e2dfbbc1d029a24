import contextlib
import io
import tempfile
import zlib
from unittest import mock

import numpy as np
import tensorflow as tf
import tensorflow.contrib.slim.nets
from figures import given, numbers, raised, started_session
from tensorflow.contrib import slim
from tensorflow.contrib.slim.nets import alexnet, inception, overfeat, resnet_utils, resnet_v1, vgg
from tensorflow.contrib.slim.python.slim.nets import inception_v1, inception_v2, inception_v3, resnet_v2


def _digest(lines):
    return [len(lines), zlib.crc32("\n".join(lines).encode())]


def _outline(network, arg_scope, size, **named):
    """Describes a network that is too large to run."""
    with tf.Graph().as_default(), slim.arg_scope(arg_scope):
        _, ends = network(tf.placeholder(tf.float32, [None, size, size, 3]), **named)
        keys = ("variables", "trainable_variables", "model_variables", "moving_vars")
        found = {key: _digest([f"{each.op.name} {each.shape}" for each in tf.get_collection(key)]) for key in keys}
        found.update({key: len(tf.get_collection(key)) for key in ("update_ops", "regularization_losses")})
        return dict(found, ends=_digest([f"{name} {end.shape.as_list()}" for name, end in ends.items()]))


def plain_networks():
    return [
        *(_outline(network, vgg.vgg_arg_scope(), 224) for network in (vgg.vgg_a, vgg.vgg_16, vgg.vgg_19)),
        _outline(alexnet.alexnet_v2, alexnet.alexnet_v2_arg_scope(), 224),
        _outline(overfeat.overfeat, overfeat.overfeat_arg_scope(), 231, spatial_squeeze=False),
    ]


def inception_networks():
    return [
        _outline(inception.inception_v1, inception.inception_v1_arg_scope(), 224, is_training=False),
        _outline(inception.inception_v2, inception.inception_v2_arg_scope(), 224, is_training=False),
        _outline(inception.inception_v3, inception.inception_v3_arg_scope(), 299, is_training=False),
    ]


def resnet_50():
    return _outline(tf.contrib.slim.nets.resnet_v2.resnet_v2_50, resnet_v2.resnet_arg_scope(), 224, num_classes=10)


def plans_of_the_resnets():
    """Building them all would take a minute, so this notes what each asks of the common builder."""
    networks = [resnet_v1.resnet_v1_50, resnet_v1.resnet_v1_101, resnet_v1.resnet_v1_152, resnet_v1.resnet_v1_200]
    networks += [resnet_v2.resnet_v2_101, resnet_v2.resnet_v2_152, resnet_v2.resnet_v2_200]
    plans = []

    def note(inputs, blocks, *arguments, **named):
        plans.append(_digest([str((block.scope, block.args, arguments, sorted(named.items()))) for block in blocks]))

    for network in networks:
        with mock.patch.dict(network.__globals__, resnet_v1=note, resnet_v2=note):
            network(None)
    return plans


def _ends(ends):
    return {"names": _digest(list(ends)), "last": list(ends.values())[-1]}


def small_resnet_v1():
    blocks = [resnet_v1.resnet_v1_block("block1", 1, 1, 2), resnet_v1.resnet_v1_block("block2", 1, 1, 2)]
    with slim.arg_scope(resnet_v1.resnet_arg_scope()):
        maps, ends = resnet_v1.resnet_v1(given("images", [2, 17, 17, 3]), blocks, None, False, False, output_stride=4)
    return [maps, _ends(ends), tf.losses.get_regularization_loss()]


def small_resnet_v2():
    unit = {"depth": 4, "depth_bottleneck": 2, "stride": 1}
    blocks = [resnet_v2.resnet_v2_block("block1", 2, 1, 2), resnet_utils.Block("own", resnet_v2.bottleneck, [unit])]
    with slim.arg_scope(resnet_utils.resnet_arg_scope(batch_norm_decay=0.5)):
        logits, ends = resnet_v2.resnet_v2(given("images", [4, 16, 16, 3]), blocks, 3)
    return [logits, _ends(ends)]


def parts_of_networks():
    images, unit = given("images", [1, 9, 9, 3]), {"depth": 3, "depth_bottleneck": 2, "stride": 2}
    narrow = {"min_depth": 3, "depth_multiplier": 0.01}
    modules = [inception_v1, inception_v2, inception_v3, alexnet, overfeat]
    return [
        [resnet_utils.subsample(images, 2), resnet_utils.conv2d_same(images, 2, 3, 2)],
        resnet_utils.stack_blocks_dense(images, [resnet_utils.Block("block", resnet_v1.bottleneck, [unit])]),
        inception_v1.inception_v1_base(images, "MaxPool_2a_3x3")[0],
        inception_v2.inception_v2_base(images, "Conv2d_2c_3x3", **narrow)[0],
        inception_v3.inception_v3_base(images, "Conv2d_2b_3x3", **narrow)[0],
        [module.trunc_normal(0.5).stddev for module in modules],
    ]


def _loss():
    hidden = slim.fully_connected(given("rows", [4, 3]), 2, tf.tanh, slim.batch_norm, {"decay": 0.5}, scope="dense")
    return tf.losses.mean_squared_error(numbers("targets", [4, 2]), hidden)


def training_and_evaluation():
    with tf.Graph().as_default(), tempfile.TemporaryDirectory() as folder:
        loss, weights = _loss(), tf.trainable_variables()[0]
        step = slim.learning.create_train_op(
            loss,
            tf.train.MomentumOptimizer(0.5, 0.9),
            clip_gradient_norm=0.1,
            summarize_gradients=True,
            gradient_multipliers={"dense/weights": 2.0},
        )
        start = slim.assign_from_values_fn({"dense/weights": numbers("start", weights.shape)})
        summaries = [each.op.name for each in tf.get_collection("summaries")]
        last = slim.learning.train(step, folder, slim.learning.train_step, number_of_steps=3, init_fn=start)
        trained = {name: tf.train.load_variable(folder, name) for name, _ in tf.train.list_variables(folder)}
        with tf.Graph().as_default():
            mean, update = slim.metrics.streaming_mean(_loss())
            named = {"num_evals": 2, "eval_op": update, "final_op": mean}
            once = slim.evaluation.evaluate_once("", tf.train.latest_checkpoint(folder), folder, **named)
            looped = slim.evaluation.evaluation_loop("", folder, folder, max_number_of_evaluations=1, **named)
    return [last, summaries, trained, once, looped]


def gradients():
    variable = tf.get_variable("table", [3, 2])
    pairs = [(tf.gradients(tf.gather(variable, [0, 2]) ** 2, variable)[0], variable)]
    changed = slim.learning.clip_gradient_norms(pairs, 0.1) + slim.learning.multiply_gradients(pairs, {variable: 2})
    summaries = slim.learning.add_gradients_summaries(pairs)
    return {"_changed": [gradient.values for gradient, _ in changed], "names": [each.op.name for each in summaries]}


def summaries_and_analysis():
    images, one, summaries = tf.ones([1, 2, 2, 1], name="images"), tf.constant(1.0, name="one"), slim.summaries
    summaries.add_histogram_summary(images), summaries.add_histogram_summaries([images], "all")
    summaries.add_image_summary(images, "picture"), summaries.add_image_summaries([images], "all")
    summaries.add_scalar_summary(one, "one", "some"), summaries.add_scalar_summaries([one])
    summaries.add_zero_fraction_summary(images), summaries.add_zero_fraction_summaries([images], "all")
    with tf.Graph().as_default() as graph:
        tf.add(tf.placeholder(tf.float32, [2, 3]), 1.0)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        sizes = slim.model_analyzer.analyze_vars([tf.get_variable("weights", [2, 3])], print_info=True)
    return [
        [each.op.name for each in tf.get_collection("summaries")],
        [sizes, printed.getvalue()],
        [slim.model_analyzer.analyze_ops(graph), slim.model_analyzer.tensor_description(images)],
    ]


def _example():
    with tf.Graph().as_default(), tf.Session() as session:
        png = session.run(tf.image.encode_png(np.arange(12, dtype="uint8").reshape([2, 2, 3])))
    example = tf.train.Example()
    features = example.features.feature
    for name, value in {"image/encoded": png, "image/format": b"png", "word": b"b"}.items():
        features[name].bytes_list.value.append(value)
    for place, name in enumerate(["ymin", "xmin", "ymax", "xmax", "values"]):
        features[name].float_list.value.extend([place / 8, place / 4])
    features["indices"].int64_list.value.extend([0, 2])
    return example.SerializeToString()


def _decoder():
    handlers = slim.tfexample_decoder
    features = {name: tf.VarLenFeature(tf.float32) for name in ("ymin", "xmin", "ymax", "xmax", "values", "absent")}
    features.update({name: tf.FixedLenFeature([], tf.string) for name in ("image/encoded", "image/format", "word")})
    items = {
        "image": handlers.Image(),
        "boxes": handlers.BoundingBox(),
        "backup": handlers.BackupHandler(handlers.Tensor("absent"), handlers.Tensor("values")),
        "id": handlers.LookupTensor("word", tf.contrib.lookup.index_table_from_tensor(["a", "b"])),
        "spread": handlers.SparseTensor(shape=[3], densify=True),
        "sum": handlers.ItemHandlerCallback(["values"], lambda parsed: tf.reduce_sum(parsed["values"].values)),
    }
    assert all(isinstance(item, handlers.ItemHandler) for item in items.values())
    return handlers.TFExampleDecoder(dict(features, indices=tf.VarLenFeature(tf.int64)), items)


def reading_a_data_set():
    reading = slim.parallel_reader
    with tf.Graph().as_default(), tempfile.TemporaryDirectory() as folder:
        with tf.python_io.TFRecordWriter(f"{folder}/train-0") as writer:
            writer.write(_example())
        files, decoder = f"{folder}/train-*", _decoder()
        dataset = slim.dataset.Dataset(files, tf.TFRecordReader, decoder, 1, {}, classes=3)
        provider = slim.dataset_data_provider.DatasetDataProvider(dataset, common_queue_capacity=2, common_queue_min=1)
        items = dict(zip(decoder.list_items(), provider.get(decoder.list_items())))
        reader = reading.ParallelReader(tf.TFRecordReader, tf.FIFOQueue(2, [tf.string, tf.string]), 2)
        records = [
            reader.read(tf.train.string_input_producer(reading.get_data_files(files)))[1],
            reading.parallel_read(files, tf.TFRecordReader, shuffle=False, capacity=2)[1],
            reading.single_pass_read(files, tf.TFRecordReader)[1],
        ]
        prefetched = slim.prefetch_queue.prefetch_queue([tf.reshape(items["sum"], [])]).dequeue()
        with started_session() as session, slim.queues.QueueRunners(session):
            found = session.run([items, prefetched, tf.strings.length(records)])
            nested = raised(slim.queues.QueueRunners(session).__enter__)
    kinds = [isinstance(provider, slim.data_provider.DataProvider), isinstance(decoder, slim.data_decoder.DataDecoder)]
    return [found, kinds, dataset.classes, nested == slim.queues.NestedQueueRunnerError.__name__]
