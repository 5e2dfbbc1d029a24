"""Decides which examples each step sees, builds the `tf.data` pipelines that deliver them, and fingerprints data."""
