"""Normal distributions over vectors: a draw is `loc` plus the operator `scale` applied to standard normal noise."""

import math
from typing import Any

import tensorflow.compat.v1 as tf

from estimator_harness.tf1.contrib.distributions.base import Distribution

_LOG_TWO_PI = math.log(2 * math.pi)


class _MultivariateNormal(Distribution):
    def __init__(self, arguments: dict[str, Any], loc: Any, scale: Any) -> None:
        self.loc, self.scale = None if loc is None else tf.convert_to_tensor(loc, scale.dtype), scale
        with tf.control_dependencies([scale.assert_non_singular()] if arguments["validate_args"] else []):
            origin = tf.identity(tf.zeros_like(scale.diag_part()))
        self._centre = origin if loc is None else self.loc + origin
        super().__init__(arguments, self._centre, event_rank=1, reparameterized=True)

    def _sample_n(self, n: Any, seed: int | None = None) -> Any:
        return self._centre + self.scale.matvec(tf.random_normal(self._shape_of_draws(n), dtype=self.dtype, seed=seed))

    def _log_prob(self, x: Any) -> Any:
        noise = self.scale.solvevec(x - self._centre)
        return -tf.reduce_sum(tf.square(noise) + _LOG_TWO_PI, -1) / 2 - self.scale.log_abs_determinant()

    def _entropy(self) -> Any:
        return tf.reduce_sum(self._for_whole_batch((1 + _LOG_TWO_PI) / 2), -1) + self.scale.log_abs_determinant()

    def _mean(self) -> Any:
        return self._centre

    def _mode(self) -> Any:
        return self._centre

    def _covariance(self) -> Any:
        return self.scale.matmul(self.scale.to_dense(), adjoint_arg=True)

    def _variance(self) -> Any:
        return tf.reduce_sum(tf.square(self.scale.to_dense()), -1)


class MultivariateNormalDiag(_MultivariateNormal):
    """A multivariate normal with independent elements. If both kinds of scale are given, they are added."""

    def __init__(
        self,
        loc: Any = None,
        scale_diag: Any = None,
        scale_identity_multiplier: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiag",
    ) -> None:
        arguments = dict(locals())
        if scale_diag is not None:
            diagonal = tf.convert_to_tensor(scale_diag)
        else:
            diagonal = _ones_for(loc) * (1 if scale_identity_multiplier is None else 0)
        if scale_identity_multiplier is not None:
            diagonal += tf.convert_to_tensor(scale_identity_multiplier, diagonal.dtype)[..., None]
        super().__init__(arguments, loc, tf.linalg.LinearOperatorDiag(diagonal))

    def _stddev(self) -> Any:
        return tf.abs(self.scale.diag)

    def _variance(self) -> Any:
        return tf.square(self.scale.diag)


class MultivariateNormalDiagWithSoftplusScale(MultivariateNormalDiag):
    def __init__(
        self,
        loc: Any,
        scale_diag: Any,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalDiagWithSoftplusScale",
    ) -> None:
        super().__init__(loc, tf.nn.softplus(scale_diag), None, validate_args, allow_nan_stats, name)
        del self._parameters["scale_identity_multiplier"]
        self._parameters["scale_diag"] = scale_diag


class MultivariateNormalTriL(_MultivariateNormal):
    """A multivariate normal that is given by the Cholesky factor of its covariance."""

    def __init__(
        self,
        loc: Any = None,
        scale_tril: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalTriL",
    ) -> None:
        super().__init__(dict(locals()), loc, _triangular(loc, scale_tril))


class MultivariateNormalFullCovariance(_MultivariateNormal):
    def __init__(
        self,
        loc: Any = None,
        covariance_matrix: Any = None,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "MultivariateNormalFullCovariance",
    ) -> None:
        arguments = dict(locals())
        factor = None if covariance_matrix is None else _cholesky(covariance_matrix, validate_args)
        super().__init__(arguments, loc, _triangular(loc, factor))


def _ones_for(loc: Any) -> Any:
    if loc is None:
        raise ValueError("Without loc, the size of the vectors must be given by a whole scale.")
    loc = tf.convert_to_tensor(loc)
    return tf.ensure_shape(tf.ones(tf.shape(loc)[-1:], loc.dtype), loc.shape[-1:])


def _triangular(loc: Any, factor: Any) -> Any:
    return tf.linalg.LinearOperatorLowerTriangular(tf.matrix_diag(_ones_for(loc)) if factor is None else factor)


def _cholesky(matrix: Any, is_checked: bool) -> Any:
    with tf.control_dependencies([tf.assert_near(matrix, tf.matrix_transpose(matrix))] if is_checked else []):
        return tf.cholesky(matrix)


@tf.distributions.RegisterKL(_MultivariateNormal, _MultivariateNormal)
def _divergence(p: _MultivariateNormal, q: _MultivariateNormal, name: str | None = None) -> Any:
    with tf.name_scope(name, "kl_mvn"):
        if isinstance(p, MultivariateNormalDiag) and isinstance(q, MultivariateNormalDiag):
            spread = tf.square(p.scale.diag / q.scale.diag)
        else:
            spread = tf.reduce_sum(tf.square(q.scale.solve(p.scale.to_dense())), -1)
        offset = tf.square(q.scale.solvevec(p.mean() - q.mean()))
        return (
            tf.reduce_sum(spread + offset - 1, -1) / 2 + q.scale.log_abs_determinant() - p.scale.log_abs_determinant()
        )
