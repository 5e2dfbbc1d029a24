"""Finds the Python state that a script's hooks and functions reach, saves how it changes, and puts that back.

`tracking.PythonState` is the entry point. `walk` divides what it reaches into `parts`, each of which compares itself
with its baseline, and `descriptions` turns the new values into plain data and back. `sources` reads the user's code for
what no saved state can repeat, such as the clock. The package does not import TensorFlow.
"""
