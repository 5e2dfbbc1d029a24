tensorflow.contrib.distributions:
  tf.distributions: >-
    Bernoulli Beta Categorical Dirichlet DirichletMultinomial Distribution Exponential FULLY_REPARAMETERIZED Gamma
    Laplace Multinomial NOT_REPARAMETERIZED Normal RegisterKL ReparameterizationType StudentT Uniform kl_divergence
  tensorflow.python.ops.distributions.beta: BetaWithSoftplusConcentration
  tensorflow.python.ops.distributions.exponential: ExponentialWithSoftplusRate
  tensorflow.python.ops.distributions.gamma: GammaWithSoftplusConcentrationRate
  tensorflow.python.ops.distributions.laplace: LaplaceWithSoftplusScale
  tensorflow.python.ops.distributions.normal: NormalWithSoftplusScale
  tensorflow.python.ops.distributions.student_t: StudentTWithAbsDfSoftplusScale
  tensorflow.python.ops.distributions.util: >-
    fill_triangular fill_triangular_inverse matrix_diag_transform reduce_weighted_logsumexp softplus_inverse tridiag
  ours.contrib.distributions.composed: Independent Mixture MixtureSameFamily
  ours.contrib.distributions.logistic: Logistic RelaxedBernoulli
  ours.contrib.distributions.normal: >-
    MultivariateNormalDiag MultivariateNormalDiagWithSoftplusScale MultivariateNormalFullCovariance
    MultivariateNormalTriL
  ours.contrib.distributions.one_hot: ExpRelaxedOneHotCategorical OneHotCategorical RelaxedOneHotCategorical
  ours.contrib.distributions.statistics: percentile
tensorflow.contrib.distributions.python.ops.distribution_util:
  tensorflow.python.ops.distributions.util: "*"

# These modules had left tf.contrib before 1.15, but code of 2017 imports them from here.
tensorflow.contrib.distributions.python.ops.bernoulli:
  tensorflow.python.ops.distributions.bernoulli: "*"
tensorflow.contrib.distributions.python.ops.beta:
  tensorflow.python.ops.distributions.beta: "*"
tensorflow.contrib.distributions.python.ops.categorical:
  tensorflow.python.ops.distributions.categorical: "*"
tensorflow.contrib.distributions.python.ops.dirichlet:
  tensorflow.python.ops.distributions.dirichlet: "*"
tensorflow.contrib.distributions.python.ops.dirichlet_multinomial:
  tensorflow.python.ops.distributions.dirichlet_multinomial: "*"
tensorflow.contrib.distributions.python.ops.distribution:
  tensorflow.python.ops.distributions.distribution: "*"
tensorflow.contrib.distributions.python.ops.exponential:
  tensorflow.python.ops.distributions.exponential: "*"
tensorflow.contrib.distributions.python.ops.gamma:
  tensorflow.python.ops.distributions.gamma: "*"
tensorflow.contrib.distributions.python.ops.kullback_leibler:
  tensorflow.python.ops.distributions.kullback_leibler: "*"
tensorflow.contrib.distributions.python.ops.laplace:
  tensorflow.python.ops.distributions.laplace: "*"
tensorflow.contrib.distributions.python.ops.multinomial:
  tensorflow.python.ops.distributions.multinomial: "*"
tensorflow.contrib.distributions.python.ops.normal:
  tensorflow.python.ops.distributions.normal: "*"
tensorflow.contrib.distributions.python.ops.student_t:
  tensorflow.python.ops.distributions.student_t: "*"
tensorflow.contrib.distributions.python.ops.uniform:
  tensorflow.python.ops.distributions.uniform: "*"
