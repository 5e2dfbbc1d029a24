"""`tf.contrib.learn`, the forerunner of `tf.estimator`, built on its successor."""
