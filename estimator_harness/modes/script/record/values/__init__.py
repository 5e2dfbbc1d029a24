"""Finds the values that a script trains with, and how they differ from the recorded ones."""
