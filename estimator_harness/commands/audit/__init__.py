"""Reads run folders for people and for scripts. Nothing here imports TensorFlow, unless a folder is a URL."""
