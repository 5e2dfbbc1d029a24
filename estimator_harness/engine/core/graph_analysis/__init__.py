"""Inspects a finished graph: which operations feed which, and which state a checkpoint or another rank would lack."""
