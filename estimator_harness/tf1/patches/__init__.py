"""Patches real classes and functions for TF1 code, in the cases where supplying an old name is not enough."""
