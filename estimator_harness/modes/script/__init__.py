"""Runs inside a user's own script under `run`, to record the script's launches and filter TensorFlow's log."""
