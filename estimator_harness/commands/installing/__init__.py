"""Adds a script's packages and builds Horovod, on behalf of `run.sh`."""
