"""The lowest layer: errors, console output, paths, text and JSON files, secret masking and lazy imports."""
