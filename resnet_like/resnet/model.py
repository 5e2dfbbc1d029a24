"""The `model_fn`: network, loss, metrics and optimizer."""

import tensorflow as tf

from estimator_harness import Epochs, Params
from resnet_like.metrics import classification_metrics, prediction_spec
from resnet_like.resnet.flags import Network, Optimization
from resnet_like.resnet.learning_rate import learning_rate
from resnet_like.resnet.network import resnet

v1 = tf.compat.v1
ModeKeys = tf.estimator.ModeKeys


def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str, params: Params) -> tf.estimator.EstimatorSpec:
    logits = resnet(features, Network.of(params), params.num_classes, training=mode == ModeKeys.TRAIN).logits
    if mode == ModeKeys.PREDICT:
        return prediction_spec(logits)

    options = Optimization.of(params)
    cross_entropy, l2_loss = losses(labels, logits, options)
    loss = cross_entropy + l2_loss
    metrics = classification_metrics(labels, logits)
    if mode == ModeKeys.EVAL:
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)

    step = v1.train.get_global_step()
    rate = learning_rate(step, options, Epochs(params.train_examples, params.batch_size), params.train_epochs)
    optimizer = params.wrap_optimizer(v1.train.MomentumOptimizer(rate, options.momentum), params.loss_scale)
    train_op = tf.group(optimizer.minimize(loss, step), v1.get_collection(v1.GraphKeys.UPDATE_OPS))

    running = {f"train_{name}": updated for name, (_, updated) in metrics.items()}
    for name, value in {"cross_entropy": cross_entropy, "learning_rate": rate, **running}.items():
        # Users' hooks find these tensors by name. That gives their summaries the tags `<name>_1`, as ever.
        v1.summary.scalar(name, tf.identity(value, name=name))
    v1.summary.scalar("l2_loss", l2_loss)
    v1.summary.scalar("sup/pred_prob", tf.reduce_mean(tf.reduce_max(tf.nn.softmax(logits), axis=1)))
    v1.summary.image("image", features[:3])
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(train_op, running))


def losses(labels: tf.Tensor, logits: tf.Tensor, options: Optimization) -> tuple[tf.Tensor, tf.Tensor]:
    """The smoothed cross-entropy, and the weight decay of all but the normalization's variables."""
    classes = logits.shape[-1]
    targets = tf.one_hot(labels, classes) * (1 - options.label_smoothing) + options.label_smoothing / classes
    cross_entropy = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
    decayed = [variable for variable in v1.trainable_variables() if "batch_normalization" not in variable.name]
    # Not add_n, which starts its sum at whichever input's memory happens to be free.
    return cross_entropy, options.weight_decay * tf.reduce_sum([tf.nn.l2_loss(variable) for variable in decayed])
