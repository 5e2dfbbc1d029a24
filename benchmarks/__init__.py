"""Measures the harness against plain Estimator and plain PyTorch. `./run.sh bench` runs it."""
