"""Three training scripts in the style of 2018, which run unchanged on TensorFlow 1.15 and under `run --tf1`."""
