"""The crash test for unchanged scripts under `run`."""
