"""Runs a script's own training loop and hooks so that the loop can be cut at any moment and continued exactly."""
