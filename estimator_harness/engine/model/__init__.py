"""Builds the graphs of a workload's `model_fn` and input."""
