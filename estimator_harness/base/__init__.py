"""Errors, the console, paths, text files and lazy imports. This is the lowest layer, and imports no other."""
