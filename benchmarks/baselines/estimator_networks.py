"""The four networks as `model_fn`s on `tf.layers`, written as TF1 trainers usually are."""

from typing import Any

import tensorflow as tf

from benchmarks.baselines import recipes

v1 = tf.compat.v1
ModeKeys = tf.estimator.ModeKeys


def classifier_fn(features: Any, labels: Any, mode: str, params: dict[str, Any]) -> tf.estimator.EstimatorSpec:
    logits = _resnet(features, params["recipe"], training=mode == ModeKeys.TRAIN)
    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits) + _weight_decay()
    if mode == ModeKeys.EVAL:
        accuracy = v1.metrics.accuracy(labels, tf.argmax(logits, axis=1))
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})
    return _training(loss, v1.train.MomentumOptimizer(recipes.RATE, recipes.MOMENTUM))


def segmenter_fn(features: Any, labels: Any, params: dict[str, Any]) -> tf.estimator.EstimatorSpec:
    recipe: recipes.Segmenter = params["recipe"]
    truth, axes = tf.one_hot(labels, recipe.classes), (0, 1, 2, 3)
    heads = _unet(features, recipe)
    loss = _weight_decay() if recipe.is_nnunet else 0
    for depth, head in enumerate(heads):
        logits = tf.keras.layers.UpSampling3D(2**depth)(head) if depth else head
        probabilities = tf.nn.softmax(logits)
        dice = 2 * tf.reduce_sum(truth * probabilities, axes) / (tf.reduce_sum(truth + probabilities, axes) + 1e-5)
        cross_entropy = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(truth, logits))
        loss += recipes.HEAD_WEIGHTS[depth] * (1 - tf.reduce_mean(dice[1:]) + cross_entropy)
    return _training(loss, v1.train.AdamOptimizer(recipes.ADAM_RATE))


def _training(loss: Any, optimizer: Any) -> tf.estimator.EstimatorSpec:
    update = optimizer.minimize(loss, v1.train.get_global_step())
    train_op = tf.group(update, v1.get_collection(v1.GraphKeys.UPDATE_OPS))
    return tf.estimator.EstimatorSpec(ModeKeys.TRAIN, loss=loss, train_op=train_op)


def _weight_decay() -> Any:
    return recipes.WEIGHT_DECAY * tf.add_n([tf.nn.l2_loss(v) for v in v1.trainable_variables() if "norm" not in v.name])


def _resnet(images: Any, recipe: recipes.Classifier, *, training: bool) -> Any:
    def normed(x: Any, channels: int, size: int, stride: int = 1) -> Any:
        x = v1.layers.conv2d(x, channels, size, stride, "same", use_bias=False)
        return v1.layers.batch_normalization(x, momentum=0.9, epsilon=1e-5, training=training, fused=True)

    if recipe.is_small:
        x = tf.nn.relu(normed(images, 16, 3))
    else:
        x = v1.layers.max_pooling2d(tf.nn.relu(normed(images, 64, 7, 2)), 3, 2, "same")
    first = x.shape[-1]
    for stage, count in enumerate(recipe.blocks):
        for place in range(count):
            width, stride = first * 2**stage, 2 if stage and not place else 1
            channels = width if recipe.is_small else 4 * width
            shortcut = normed(x, channels, 1, stride) if stride > 1 or x.shape[-1] != channels else x
            x = x if recipe.is_small else tf.nn.relu(normed(x, width, 1))
            x = normed(tf.nn.relu(normed(x, width, 3, stride)), channels, 3 if recipe.is_small else 1)
            x = tf.nn.relu(x + shortcut)
    return v1.layers.dense(tf.reduce_mean(x, (1, 2)), recipe.classes)


def _unet(x: Any, recipe: recipes.Segmenter) -> list[Any]:
    def unit(x: Any, width: int, stride: int = 1) -> Any:
        x = v1.layers.conv3d(x, width, 3, stride, "same", use_bias=False)
        with v1.variable_scope(None, default_name="instance_norm"):
            gamma = v1.get_variable("gamma", [width], initializer=v1.ones_initializer())
            beta = v1.get_variable("beta", [width], initializer=v1.zeros_initializer())
        mean, variance = tf.nn.moments(x, (1, 2, 3), keepdims=True)
        return tf.nn.leaky_relu(tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-5), 0.01)

    skips = [x := unit(unit(x, width, 2 if depth else 1), width) for depth, width in enumerate(recipe.widths)]
    risen = []
    for skip in skips[-2::-1]:
        width = skip.shape[-1]
        x = unit(unit(tf.concat([v1.layers.conv3d_transpose(x, width, 2, 2), skip], -1), width), width)
        risen.append(x)
    size, heads = (1, len(recipes.HEAD_WEIGHTS)) if recipe.is_nnunet else (3, 1)
    return [v1.layers.conv3d(each, recipe.classes, size, padding="same") for each in risen[::-1][:heads]]
