import numpy as np
import tensorflow as tf
from figures import given, numbers, raised

ds = tf.contrib.distributions


def _known(shape):
    return str(shape.as_list())


def _described(distribution, value, methods="", seed=1):
    """Returns a distribution's shapes, its density at a value, some draws, and the results of further methods."""
    found = {"log_prob": distribution.log_prob(value)}
    if seed:
        found["draws"] = distribution.sample(2, seed=seed)
    for name in methods.split():
        takes_value = name.endswith(("cdf", "function", "prob"))
        found[name] = getattr(distribution, name)(*[value] * takes_value)
    shapes = [distribution.batch_shape, distribution.event_shape, distribution.sample().shape, found["log_prob"].shape]
    kind = [distribution.dtype.name, distribution.reparameterization_type == ds.FULLY_REPARAMETERIZED]
    sizes = tf.concat([distribution.batch_shape_tensor(), [-1], distribution.event_shape_tensor()], 0)
    return dict(found, kind=[*map(_known, shapes), *kind], sizes=sizes)


def _any_batch(tensor):
    return tf.placeholder_with_default(tensor, [None, *tensor.shape.as_list()[1:]])


def still_in_tensorflow():
    low, high, x = given("low", [2], 0.5, 1), given("high", [2], 2, 3), given("x", [2], 0.1, 0.9)
    pairs = "Beta BetaWithSoftplusConcentration Gamma GammaWithSoftplusConcentrationRate Laplace"
    pairs += " LaplaceWithSoftplusScale Normal NormalWithSoftplusScale"
    made = {name: getattr(ds, name)(low, high) for name in pairs.split()}
    made.update({name: getattr(ds, name)(low) for name in ("Bernoulli", "Exponential", "ExponentialWithSoftplusRate")})
    made.update({name: getattr(ds, name)(high, low, high) for name in ("StudentT", "StudentTWithAbsDfSoftplusScale")})
    found = {name: [each.log_prob(x), each.mean()] for name, each in made.items()}
    return dict(
        found,
        uniform=ds.Uniform(-low, high).prob(x),
        categorical=ds.Categorical(low).log_prob([0, 1]),
        dirichlet=ds.Dirichlet(high).log_prob([0.3, 0.7]),
        counts=[ds.Multinomial(3.0, low).log_prob([1.0, 2]), ds.DirichletMultinomial(3.0, low).log_prob([1.0, 2])],
        divergence=ds.kl_divergence(made["Normal"], ds.Normal(0.0, 1.0)),
    )


def matrices():
    triangle = ds.fill_triangular(given("entries", [6]))
    return {
        "triangle": triangle,
        "entries": ds.fill_triangular_inverse(triangle),
        "transformed": ds.matrix_diag_transform(triangle, tf.nn.softplus),
        "band": ds.tridiag(given("below", [2]), given("diagonal", [3])),
        "inverse": ds.softplus_inverse(given("positive", [3], 0.1, 3)),
        "sum": ds.reduce_weighted_logsumexp(given("logs", [3]), [1.0, 2.0, 3.0]),
    }


def multivariate_normals():
    loc, scale, x = given("loc", [2, 3]), given("scale", [3], 0.5, 2), given("x", [2, 1, 3])
    factor = given("factor", [3, 3], 0.5, 1)
    made = {
        "diagonal": ds.MultivariateNormalDiag(_any_batch(loc), -scale),
        "standard": ds.MultivariateNormalDiag(loc),
        "round": ds.MultivariateNormalDiag(loc[0], scale_identity_multiplier=[0.5, 2.0]),
        "added": ds.MultivariateNormalDiag(None, scale, 0.5, validate_args=True),
        "softplus": ds.MultivariateNormalDiagWithSoftplusScale(loc, loc).copy(),
        "triangular": ds.MultivariateNormalTriL(loc, factor),
        "full": ds.MultivariateNormalFullCovariance(loc[1], factor @ tf.transpose(factor) + tf.eye(3), True),
    }
    in_full = dict.fromkeys(["diagonal", "triangular"], "mean stddev entropy prob mode variance covariance")
    found = {name: _described(each, x, in_full.get(name, "stddev")) for name, each in made.items()}
    for name in in_full:
        found[name]["divergences"] = [ds.kl_divergence(made[name], made[other]) for other in ("round", "full")]
    return dict(
        found, parts=[made["diagonal"].loc, made["diagonal"].scale.diag], empty=raised(ds.MultivariateNormalDiag)
    )


def logistics():
    loc, scale, x = given("loc", [2, 1]), given("scale", [3], 0.5, 2), given("x", [3], 0.1, 0.9)
    tails = "prob cdf log_cdf survival_function log_survival_function"
    return {
        "logistic": _described(ds.Logistic(_any_batch(loc), scale), x, tails + " mean mode stddev variance entropy"),
        "relaxed": _described(ds.RelaxedBernoulli(scale, loc), x, tails),
        "by_probs": _described(ds.RelaxedBernoulli(0.5, probs=x, validate_args=True), 0.3),
    }


def one_hot_choices():
    logits, shares = given("logits", [2, 3]), tf.nn.softmax(given("shares", [2, 3]))
    choice = ds.OneHotCategorical(_any_batch(logits))
    return {
        "choice": _described(choice, [0, 1, 0], "prob mode entropy variance covariance"),
        "by_probs": _described(ds.OneHotCategorical(probs=shares[0], dtype=tf.float32), shares),
        "divergence": ds.kl_divergence(choice, ds.OneHotCategorical(probs=shares)),
        "logarithms": _described(ds.ExpRelaxedOneHotCategorical(0.5, logits), tf.log(shares)),
        "relaxed": _described(ds.RelaxedOneHotCategorical(given("heat", [], 0.5, 1), probs=shares), shares[::-1]),
    }


def independents():
    normal, x = ds.Normal(_any_batch(given("loc", [2, 2, 3])), given("scale", [3], 0.5, 2)), given("x", [2, 3])
    fixed = [ds.Independent(ds.Normal(x * each, 1.0), 1) for each in (1, 2)]
    return {
        "default": _described(ds.Independent(normal), x, "mean mode stddev variance entropy"),
        "pixels": _described(ds.Independent(ds.Bernoulli(x), 1).copy(), [1, 0, 1]),
        "divergence": ds.kl_divergence(*fixed),
        "too_many": raised(ds.Independent, normal, 4),
    }


def mixtures():
    choice, x = ds.Categorical(given("logits", [2, 2])), given("x", [2, 3])
    loc, scale = given("loc", [2, 2, 3]), given("scale", [2, 2, 3], 0.5, 2)
    scalars = [ds.Normal(loc[0, :, 0], 1.0), ds.Logistic(loc[1, :, 0], 0.5)]
    vectors = [ds.MultivariateNormalDiag(loc[each], scale[each]) for each in (0, 1)]
    family = ds.MixtureSameFamily(choice, ds.MultivariateNormalDiag(loc, scale))
    shared = ds.MixtureSameFamily(ds.Categorical(probs=[0.2, 0.3, 0.5]), ds.Normal(loc[0], scale[0]))
    far_apart = ds.MixtureSameFamily(ds.Categorical(probs=[0.2, 0.8]), ds.Normal([0.0, 10.0], 1.0))
    return {
        "scalars": _described(ds.Mixture(choice, scalars, use_static_graph=True), x[:, 0], "mean stddev log_cdf"),
        "vectors": _described(ds.Mixture(choice, vectors), x, "mean stddev entropy_lower_bound", seed=None),
        "family": _described(family, x, "mean variance covariance", seed=None),
        "shared": _described(shared, x[:, 0], "mean stddev cdf", seed=None),
        "_mean_of_draws": tf.round(tf.reduce_mean(far_apart.sample(4000, seed=1))),
        "too_few": raised(ds.Mixture, choice, scalars[:1]),
    }


def percentiles():
    x = given("x", [2, 3, 4])
    found = {
        f"{how} {q}": ds.percentile(x, q, interpolation=how)
        for how in (None, "lower", "higher")
        for q in (0, 30, 50, 100)
    }
    shaped = {
        "last": ds.percentile(_any_batch(x), 50.0, axis=-1),
        "two": ds.percentile(x, 70, axis=[2, 0], keep_dims=True, validate_args=True),
        "all": ds.percentile((numbers("whole", [3, 3]) * 9).astype(np.int32), 25, keep_dims=True),
    }
    shapes = {name: _known(each.shape) for name, each in shaped.items()}
    return dict(found, shapes=shapes, linear=raised(ds.percentile, x, 1, interpolation="linear"), **shaped)
