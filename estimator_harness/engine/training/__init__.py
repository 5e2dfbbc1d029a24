"""Trains a workload: it decides when to log, save and evaluate, and records the launch."""
