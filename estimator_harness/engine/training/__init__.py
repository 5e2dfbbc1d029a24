"""Trains a workload with the engine's core, adding logs, evaluations and the records of the launch."""
