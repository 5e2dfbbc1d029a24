"""Finds the user's source files that a launch imports, stores them in the run folder, and compares their versions."""
