"""Which examples each step sees, and the `tf.data` pipelines that deliver them."""
