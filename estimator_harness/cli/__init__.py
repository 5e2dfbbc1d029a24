"""Holds one `python -m` program, `flag_reference`. The command line itself is in `commands`."""
