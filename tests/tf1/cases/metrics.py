"""The metrics and the losses."""

import tensorflow as tf
from figures import given, numbers, raised
from tensorflow.contrib import losses, metrics
from tensorflow.contrib.losses.python.metric_learning import metric_loss_ops


def _batch(name, shape, low=0.0):
    """Returns an input that is different in each of two steps."""
    values = tf.placeholder(tf.float32, shape)
    tf.add_to_collection("batches", (values, numbers(name, [2, *shape], low)))
    return values


def _streamed(make):
    """Returns the values of the metrics after two batches, and the names of their variables."""
    with tf.Graph().as_default(), tf.Session() as session:
        values, updates = metrics.aggregate_metric_map(dict(enumerate(make())))
        session.run(tf.local_variables_initializer())
        for step in range(2):
            feeds = {batch: each[step] for batch, each in tf.get_collection("batches")}
            session.run(updates, feeds)
        return {
            "values": session.run(values, feeds),
            "names": " ".join(sorted(each.op.name for each in tf.local_variables())),
        }


def _binary():
    return _batch("scores", [12]), _batch("labels", [12]) > 0.5, _batch("weights", [12])


def decisions():
    def make():
        scores, labels, weights = _binary()
        functions = [
            *(metrics.streaming_true_positives, metrics.streaming_true_negatives),
            *(metrics.streaming_false_positives, metrics.streaming_false_negatives),
            *(metrics.streaming_false_positive_rate, metrics.streaming_false_negative_rate),
            *(metrics.streaming_accuracy, metrics.streaming_precision, metrics.streaming_recall),
        ]
        return [function(scores > 0.4, labels, weights) for function in functions]

    return _streamed(make)


def at_thresholds():
    def make():
        scores, labels, weights = _binary()
        functions = [
            *(metrics.streaming_true_positives_at_thresholds, metrics.streaming_true_negatives_at_thresholds),
            *(metrics.streaming_false_positives_at_thresholds, metrics.streaming_false_negatives_at_thresholds),
            *(metrics.streaming_precision_at_thresholds, metrics.streaming_recall_at_thresholds),
            *(metrics.streaming_false_positive_rate_at_thresholds, metrics.streaming_false_negative_rate_at_thresholds),
        ]
        return [function(scores, labels, [0.3, 0.6], weights) for function in functions]

    return _streamed(make)


def curves():
    def make():
        scores, labels, weights = _binary()
        return [
            metrics.streaming_auc(scores, labels, weights),
            metrics.streaming_auc(scores, labels, curve="PR"),
            metrics.streaming_dynamic_auc(tf.to_int64(labels), scores, weights=weights),
            metrics.auc_with_confidence_intervals(labels, scores),
            metrics.auc_using_histogram(labels, scores, [0.0, 1.0], 10),
            metrics.streaming_curve_points(labels, scores, num_thresholds=4),
            metrics.precision_recall_at_equal_thresholds(labels, scores, weights, 4),
            metrics.streaming_specificity_at_sensitivity(scores, labels, 0.6),
            metrics.streaming_sensitivity_at_specificity(scores, labels, 0.6),
            metrics.recall_at_precision(labels, scores, 0.6),
            metrics.precision_at_recall(labels, scores, 0.6),
            metrics.f1_score(labels, scores, weights),
        ]

    return _streamed(make)


def classes_and_rankings():
    def make():
        scores, labels = _batch("scores", [6, 4]), tf.to_int64(_batch("labels", [6]) * 4)
        best, guesses, column = tf.nn.top_k(scores, 2).indices, tf.argmax(scores, 1), labels[:, None]
        return [
            metrics.streaming_recall_at_k(scores, labels, 2),
            metrics.streaming_sparse_recall_at_k(scores, column, 2),
            metrics.streaming_sparse_precision_at_k(scores, column, 2, class_id=1),
            metrics.streaming_sparse_precision_at_top_k(best, column),
            metrics.sparse_recall_at_top_k(column, best),
            metrics.streaming_sparse_average_precision_at_k(scores, column, 2),
            metrics.streaming_sparse_average_precision_at_top_k(tf.to_int64(best), column),
            metrics.streaming_mean_iou(guesses, labels, 4),
            metrics.cohen_kappa(labels, guesses, 4),
        ]

    return _streamed(make)


def regression():
    def make():
        guesses, targets, weights = _batch("guesses", [4, 2], -1), _batch("targets", [4, 2]), _batch("weights", [4, 1])
        functions = [
            *(metrics.streaming_mean_absolute_error, metrics.streaming_mean_squared_error),
            *(metrics.streaming_root_mean_squared_error, metrics.streaming_covariance),
            metrics.streaming_pearson_correlation,
        ]
        return [
            *(function(guesses, targets, weights) for function in functions),
            *(function(guesses, weights) for function in (metrics.streaming_mean, metrics.streaming_mean_tensor)),
            metrics.count(guesses, weights),
            metrics.streaming_pearson_correlation(guesses, targets, name="unweighted"),
            metrics.streaming_mean_relative_error(guesses, targets, targets + 1),
            metrics.streaming_mean_cosine_distance(guesses, targets, 1),
            metrics.streaming_percentage_less(guesses, 0.2),
            metrics.streaming_concat(guesses, max_size=6),
        ]

    return _streamed(make)


def metrics_of_one_batch():
    labels, guesses = tf.constant([0, 1, 2, 2]), tf.constant([0, 2, 2, 1])
    return [
        [metrics.accuracy(guesses, labels), metrics.accuracy(guesses, labels, tf.constant([1.0, 2.0, 3.0, 0.0]))],
        metrics.confusion_matrix(labels, guesses, 4, weights=[1, 2, 3, 4]),
        metrics.set_size(metrics.set_union([[1, 2]], [[2, 3]])),
        metrics.aggregate_metrics((1, 2), (3, 4)),
    ]


def weighted_losses():
    logits, chances, labels = given("logits", [3, 4]), given("chances", [3, 4], 0.1, 0.9), tf.constant([1, 0, 3])
    one_hot, found = tf.one_hot(labels, 4), []
    for weights in (1.0, tf.constant([0.5, 0.0, 2.0])):
        found += [
            losses.absolute_difference(logits, chances, weights),
            losses.mean_squared_error(logits, chances, weights),
            losses.mean_pairwise_squared_error(logits, chances, weights),
            losses.cosine_distance(logits, chances, 1, weights),
            losses.log_loss(chances, one_hot, weights),
            losses.sigmoid_cross_entropy(logits, one_hot, weights, label_smoothing=0.1),
            losses.softmax_cross_entropy(logits, one_hot, weights, label_smoothing=0.1),
            losses.sparse_softmax_cross_entropy(logits, labels, weights),
            losses.compute_weighted_loss(chances, weights),
        ]
    losses.add_loss(tf.constant(2.0))
    tf.get_variable("weights", [2], regularizer=tf.nn.l2_loss)
    totals = [losses.get_total_loss(), losses.get_total_loss(False), tf.add_n(losses.get_regularization_losses())]
    return [
        found,
        losses.hinge_loss(logits, one_hot),
        totals,
        len(losses.get_losses()),
        raised(losses.log_loss, logits),
    ]


def metric_learning():
    anchors, others, labels = given("anchors", [6, 3]), given("others", [6, 3]), tf.constant([0, 1, 0, 2, 1, 2])
    mask, learning = tf.to_float(others > 0), losses.metric_learning
    several = [tf.SparseTensor([[0, 0], [0, 1 + row % 2]], [1, 1], [1, 3]) for row in range(6)]
    return [
        learning.contrastive_loss(labels % 2, anchors, others, 2.0),
        learning.triplet_semihard_loss(labels, anchors),
        learning.lifted_struct_loss(labels, anchors),
        learning.npairs_loss(labels, anchors, others),
        learning.npairs_loss_multilabel(several, anchors, others),
        metric_loss_ops.pairwise_distance(anchors, squared=True),
        [metric_loss_ops.masked_maximum(anchors, mask), metric_loss_ops.masked_minimum(anchors, mask)],
    ]
