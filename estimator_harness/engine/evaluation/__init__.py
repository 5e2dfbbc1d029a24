"""Evaluates a snapshot or a checkpoint in a graph that is built once."""
