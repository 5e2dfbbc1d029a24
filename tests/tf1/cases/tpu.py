"""What a TPU script touches when it runs without a TPU, the strategies, and the small families beside them."""

import os
import tempfile
from pathlib import Path

import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib import summary, tpu
from tensorflow.contrib.tensorboard.plugins import projector
from tensorflow.contrib.tpu.python.tpu import tpu_config, tpu_estimator, tpu_function


def _input_fn(params):
    examples = tf.data.Dataset.from_tensor_slices(({"x": numbers("x", [8, 3])}, numbers("y", [8, 1])))
    return examples.repeat().batch(params["batch_size"], drop_remainder=True)


def _network(features):
    return tf.layers.dense(features["x"], 1, kernel_initializer=tf.constant_initializer(numbers("kernel", [3, 1])))


def _events(folder):
    events = (event for file in Path(folder).glob("events.*") for event in tf.train.summary_iterator(str(file)))
    return sorted(
        [event.step, value.tag, value.WhichOneof("value"), value.simple_value]
        for event in events
        for value in event.summary.value
    )


def an_estimator_with_a_host_call_trains_evaluates_predicts_and_exports():
    def host_call(step, loss):
        with summary.create_file_writer(folder + "/host", max_queue=2).as_default():
            with summary.always_record_summaries():
                summary.scalar("loss", loss[0], step=step[0])
            with summary.record_summaries_every_n_global_steps(2, global_step=step[0]):
                summary.histogram("sometimes", loss, step=step[0])
                summary.image("picture", tf.zeros([1, 2, 2, 1]), step=step[0])
            return summary.all_summary_ops()

    def model_fn(features, labels, mode, params):
        output = _network(features)
        if mode == "infer":
            return tpu.TPUEstimatorSpec(mode, predictions={"output": output})
        loss, step = tf.losses.mean_squared_error(labels, output), tf.train.get_global_step()
        if mode == "eval":
            return tpu.TPUEstimatorSpec(
                mode, loss=loss, eval_metrics=(lambda x: {"mean": tf.metrics.mean(x)}, [output])
            )
        update = tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(0.1))._opt.minimize(loss, step)
        return tpu.TPUEstimatorSpec(mode, loss=loss, train_op=update, host_call=(host_call, [step[None], loss[None]]))

    with tempfile.TemporaryDirectory() as folder:
        config = tpu.RunConfig(
            cluster=tf.contrib.cluster_resolver.TPUClusterResolver("", zone=None, project=None),
            model_dir=folder,
            tpu_config=tpu.TPUConfig(4, per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2),
        )
        sizes = {"train_batch_size": 4, "eval_batch_size": 8, "predict_batch_size": 2}
        estimator = tpu.TPUEstimator(model_fn, config=config, use_tpu=False, **sizes)
        estimator.train(_input_fn, [tpu.AsyncCheckpointSaverHook(folder, save_steps=100)], max_steps=4)
        receiver = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.placeholder("float32", [None, 3])})
        export = estimator.export_saved_model(folder + "/export", receiver)
        events = _events(folder + "/host")
        return {
            "evaluation": estimator.evaluate(_input_fn, steps=1),
            "prediction": next(estimator.predict(_input_fn)),
            "export": sorted(os.fsdecode(each) for each in tf.gfile.ListDirectory(export)),
            "losses": sorted(value for _, tag, _, value in events if tag == "loss"),
            "kinds of events": sorted({f"{tag} {kind}" for _, tag, kind, _ in events}),
        }


def a_schedule_that_races_with_the_increment_sees_the_new_step():
    def model_fn(features, labels, mode, params):
        step, total = tf.train.get_global_step(), tf.get_variable("total", initializer=0.0)
        update = total.assign(total + tf.train.polynomial_decay(10.0, step, 10, 0.0))
        return tf.estimator.EstimatorSpec(mode, loss=total + 0, train_op=tf.group(update, step.assign(step + 1)))

    with tempfile.TemporaryDirectory() as folder:
        config = tpu.RunConfig(model_dir=folder, session_config=tf.ConfigProto(inter_op_parallelism_threads=1))
        estimator = tpu.TPUEstimator(model_fn, config=config, use_tpu=False, train_batch_size=1)
        return {"total": estimator.train(_input_fn, steps=3).get_variable_value("total")}


def deep_paths_lead_to_the_same_classes():
    return {
        "same": [tpu_config.RunConfig is tpu.RunConfig, tpu_estimator.TPUEstimator is tpu.TPUEstimator],
        "shards": tpu_function.get_tpu_context().number_of_shards,
    }


def a_resolver_without_a_tpu():
    resolver = tf.contrib.cluster_resolver.TPUClusterResolver([""])
    try:
        tf.contrib.cluster_resolver.TPUClusterResolver()
    except ValueError:
        return {"master": [resolver.master(), resolver.get_master()], "cluster": resolver.cluster_spec()}


def bfloat16_scope_keeps_float32_variables():
    with tpu.bfloat16_scope():
        weights = tf.get_variable("weights", [2, 2], tf.bfloat16, tf.ones_initializer())
    return {"type": weights.dtype.name, "name": tf.global_variables()[0].op.name}


def _trained_with(strategy):
    def model_fn(features, labels, mode):
        loss = tf.losses.mean_squared_error(labels, _network(features))
        update = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)

    with tempfile.TemporaryDirectory() as folder:
        config = tf.estimator.RunConfig(
            folder,
            session_config=tf.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
            experimental_distribute=tf.contrib.distribute.DistributeConfig(train_distribute=strategy),
        )
        estimator = tf.estimator.Estimator(model_fn, config=config)
        estimator.train(lambda: _input_fn({"batch_size": 2}), max_steps=3)
        return {name: estimator.get_variable_value(name) for name in estimator.get_variable_names()}


def strategies():
    distribute = tf.contrib.distribute
    on_gpus = distribute.MirroredStrategy(num_gpus=2, cross_tower_ops=distribute.AllReduceCrossDeviceOps("nccl", 2))
    return {
        "without GPUs": _trained_with(distribute.MirroredStrategy(num_gpus=0)),
        "on one device": _trained_with(distribute.OneDeviceStrategy("device:CPU:0")),
        "on two devices": _trained_with(distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])),
        "devices": list(on_gpus.extended.worker_devices),
        "collective replicas": distribute.CollectiveAllReduceStrategy().num_replicas_in_sync,
        "both": raised(distribute.MirroredStrategy, ["/cpu:0"], num_gpus=1),
    }


def the_projector():
    config = projector.ProjectorConfig()
    config.embeddings.add().tensor_name = "words"
    with tempfile.TemporaryDirectory() as folder, tf.summary.FileWriter(folder) as writer:
        projector.visualize_embeddings(summary_writer=writer, config=config)
        return {"file": Path(folder, "projector_config.pbtxt").read_text()}


def the_profiler_counts_parameters():
    tf.layers.dense(given("x", [2, 3]), 4)
    analyzer = tf.contrib.tfprof.model_analyzer
    options = dict(analyzer.TRAINABLE_VARS_PARAMS_STAT_OPTIONS, output="none")
    return {"count": analyzer.print_model_analysis(tf.get_default_graph(), tfprof_options=options).total_parameters}


def signals():
    spectrum = tf.contrib.signal.stft(given("wave", [32]), 8, 4, window_fn=tf.contrib.signal.hann_window)
    return {"power": tf.abs(spectrum), "mel": tf.contrib.signal.linear_to_mel_weight_matrix(3, 5)}
