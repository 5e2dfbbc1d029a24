"""Describes the machine, the packages and the git repositories for a launch's record."""
