"""Volumes on disk and in memory: NIfTI files, Decathlon tasks, cases and their geometry. No TensorFlow graph."""
