"""Holds one `python -m` program, `build`. Training on several ranks is in `distributed`."""
