"""The canned Estimators of `tf.contrib.learn`, with their `model_fn`s and heads."""
