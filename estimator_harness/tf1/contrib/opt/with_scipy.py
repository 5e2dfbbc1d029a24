"""Minimizes a graph's loss with `scipy.optimize.minimize`."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import tensorflow.compat.v1 as tf


class ScipyOptimizerInterface:
    """Minimizes a loss with SciPy, over all variables as one vector. Equalities stay at 0, and inequalities >= 0."""

    def __init__(
        self,
        loss: Any,
        var_list: Iterable[Any] | None = None,
        equalities: Sequence[Any] | None = None,
        inequalities: Sequence[Any] | None = None,
        var_to_bounds: Mapping[Any, tuple[Any, Any]] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = list(tf.trainable_variables() if var_list is None else var_list)
        self._loss = self._with_gradient(loss)
        kinds = {"eq": equalities or (), "ineq": inequalities or ()}
        self._constraints = [(kind, *self._with_gradient(each)) for kind in kinds for each in kinds[kind]]
        self._bounds = None if var_to_bounds is None else _bounds(self._vars, var_to_bounds)
        self._position = _vector(self._vars)
        self._wanted = tf.placeholder(tf.float64, [None])
        parts = tf.split(self._wanted, [var.shape.num_elements() for var in self._vars])
        self._move = [
            var.assign(tf.reshape(tf.cast(part, var.dtype.base_dtype), var.shape))
            for var, part in zip(self._vars, parts, strict=True)
        ]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Callable[[Any], Any] | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Runs the whole minimization. `loss_callback` gets the values of `fetches` at each point that is tried."""
        session = session or tf.get_default_session()

        def evaluate(tensors: Any, position: Any) -> Any:
            session.run(self._move, {self._wanted: position})
            return session.run(tensors, feed_dict)

        def objective(position: Any) -> Any:
            loss, fetched = evaluate([self._loss, fetches or []], position)
            if loss_callback:
                loss_callback(*fetched)
            return loss

        constraints = [
            {"type": kind, "fun": functools.partial(evaluate, value), "jac": functools.partial(evaluate, gradient)}
            for kind, value, gradient in self._constraints
        ]
        result = scipy.optimize.minimize(
            objective,
            session.run(self._position),
            jac=True,
            bounds=self._bounds,
            constraints=constraints,
            callback=step_callback,
            **{"method": "L-BFGS-B", **self.optimizer_kwargs},
        )
        tf.logging.info("SciPy stopped at a loss of %s: %s", result.fun, result.message)
        session.run(self._move, {self._wanted: result.x}, **run_kwargs)

    def _with_gradient(self, value: Any) -> tuple[Any, Any]:
        return tf.cast(value, tf.float64), _vector(tf.gradients(value, self._vars, unconnected_gradients="zero"))


def _vector(tensors: Iterable[Any]) -> Any:
    return tf.concat([tf.cast(tf.reshape(each, [-1]), tf.float64) for each in tensors], 0)


def _bounds(variables: Iterable[Any], given: Mapping[Any, tuple[Any, Any]]) -> list[tuple[Any, ...]]:
    """Returns the lowest and the highest value of each element."""
    ends = (
        [np.broadcast_to(end, var.shape.as_list()).flat for end in given.get(var, (-np.inf, np.inf))]
        for var in variables
    )
    return [pair for lows, highs in ends for pair in zip(lows, highs, strict=True)]
