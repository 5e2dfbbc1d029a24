"""Canned Estimators that read sequence columns with a recurrent network."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow_estimator.python.estimator.canned import head as canned
from tensorflow_estimator.python.estimator.canned import optimizers

from estimator_harness.base.errors import Unsupported
from estimator_harness.tf1.contrib.estimator.extenders import clip_gradients_by_norm
from estimator_harness.tf1.contrib.estimator.heads import MEAN
from estimator_harness.tf1.contrib.feature_columns.sequences import concatenate_context_input, sequence_input_layer

_UNSET: Any = object()
_CELLS = {"basic_rnn": "BasicRNNCell", "lstm": "BasicLSTMCell", "gru": "GRUCell"}


class RNNEstimator(tf.estimator.Estimator):
    def __init__(
        self,
        head: Any,
        sequence_feature_columns: Any,
        context_feature_columns: Any = None,
        num_units: Any = None,
        cell_type: Any = _UNSET,
        rnn_cell_fn: Callable[[str], Any] | None = None,
        return_sequences: bool = False,
        model_dir: Any = None,
        optimizer: Any = "Adagrad",
        input_layer_partitioner: Any = None,
        config: Any = None,
    ) -> None:
        if return_sequences:
            raise Unsupported("RNNEstimator does not support return_sequences=True.")
        if rnn_cell_fn and (num_units or cell_type is not _UNSET):
            raise ValueError("Give either rnn_cell_fn, or num_units and cell_type.")

        def model_fn(features: Any, labels: Any, mode: str) -> Any:
            one_part = tf.fixed_size_partitioner(1)  # Checkpoints name the optimizer's slots after the parts.
            trainer = _optimizer(optimizer)
            with tf.variable_scope("rnn", partitioner=one_part):
                with tf.variable_scope("sequence_input_layer", partitioner=input_layer_partitioner):
                    steps, lengths = _inputs(features, sequence_feature_columns, context_feature_columns)
                cell = rnn_cell_fn(mode) if rnn_cell_fn else _stacked_cells(num_units, cell_type)
                outputs, _ = tf.nn.dynamic_rnn(cell, steps, lengths, dtype=tf.float32)
                with tf.variable_scope("logits"):
                    logits = tf.layers.dense(tf.gather(outputs, lengths - 1, batch_dims=1), head.logits_dimension)
                step = tf.train.get_global_step()
                return head.create_estimator_spec(
                    features, mode, logits, labels, train_op_fn=lambda loss: trainer.minimize(loss, step)
                )

        super().__init__(model_fn, model_dir, config)


class RNNClassifier(RNNEstimator):
    def __init__(
        self,
        sequence_feature_columns: Any,
        context_feature_columns: Any = None,
        num_units: Any = None,
        cell_type: Any = _UNSET,
        rnn_cell_fn: Callable[[str], Any] | None = None,
        model_dir: Any = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Any = None,
        optimizer: Any = "Adagrad",
        loss_reduction: str = MEAN,
        input_layer_partitioner: Any = None,
        config: Any = None,
    ) -> None:
        super().__init__(
            canned._binary_logistic_or_multi_class_head(n_classes, weight_column, label_vocabulary, loss_reduction),
            sequence_feature_columns,
            context_feature_columns,
            num_units,
            cell_type,
            rnn_cell_fn,
            model_dir=model_dir,
            optimizer=optimizer,
            input_layer_partitioner=input_layer_partitioner,
            config=config,
        )


def _optimizer(choice: Any) -> Any:
    if isinstance(choice, tf.train.Optimizer):
        return choice
    return clip_gradients_by_norm(optimizers.get_optimizer_instance(choice, learning_rate=0.05), 5.0)


def _stacked_cells(num_units: Sequence[int], cell_type: Any) -> Any:
    kind = "basic_rnn" if cell_type is _UNSET else cell_type
    if isinstance(kind, str):
        if kind not in _CELLS:
            raise ValueError(f"cell_type must be a class or one of {list(_CELLS)}, not {kind!r}.")
        kind = getattr(tf.nn.rnn_cell, _CELLS[kind])
    cells = [kind(num_units=units) for units in num_units]
    return tf.nn.rnn_cell.MultiRNNCell(cells) if len(cells) > 1 else cells[0]


def _inputs(features: Any, sequence_columns: Any, context_columns: Any) -> tuple[Any, Any]:
    """Returns the input of each step, which ends with the context, and the length of each sequence."""
    steps, lengths = sequence_input_layer(features, sequence_columns)
    tf.summary.histogram("sequence_length", lengths)
    if context_columns:
        steps = concatenate_context_input(tf.feature_column.input_layer(features, context_columns), steps)
    return steps, lengths
