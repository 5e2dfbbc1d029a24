"""Volumes on disk and in memory: NIfTI files, raw tasks, cases and their geometry. Nothing here builds a network."""
