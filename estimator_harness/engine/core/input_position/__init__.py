"""Makes a graph's input repeatable, and saves and restores how far it has been read. `watching.py` is the way in."""
