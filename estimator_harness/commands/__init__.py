"""The command line and the Python entry points. This is the top layer."""
