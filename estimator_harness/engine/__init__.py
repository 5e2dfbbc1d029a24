"""Runs what happens around the training steps: hooks, snapshots, saving, evaluation and the resume guarantee.

`core` works with any Estimator. `model`, `training` and `evaluation` apply the core to a workload.
"""
