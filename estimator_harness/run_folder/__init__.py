"""Reads and writes the files in `model_dir`, with one module for each kind of file.

Reading a local run folder never imports TensorFlow.
CONTRIBUTING.md says how to add a kind of file.
"""
